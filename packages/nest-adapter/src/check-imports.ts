import type { InjectionToken, Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { Module } from '@nestjs/core/injector/module.js';
import { check } from 'txbound/adapter';

/**
 * Refuses a module that imports the `guard` of `token` and would get another provider. Nest takes the first import that
 * exports a token, and says nothing of the rest.
 */
export function checkImports(modules: ModulesContainer, token: InjectionToken, guard: Type): void {
  for (const module of modules.values()) {
    // Nest adds the global modules to the imports of every other, a library's too.
    const imports = [...module.imports].filter(({ isGlobal }) => !isGlobal);
    const [first, ...rest] = exportersOf(token, imports, new Set());
    if (!first || first.metatype === guard || !rest.some(({ metatype }) => metatype === guard)) continue;
    throw check.invalid(
      guard.name,
      `${module.name} would get the unguarded provider of ${first.name}. Import that only through ${guard.name}.register()`,
    );
  }
}

/** In the order of Nest's own search. */
function* exportersOf(token: InjectionToken, modules: Module[], seen: Set<Module>): Generator<Module> {
  for (const module of modules) {
    if (seen.has(module)) continue;
    seen.add(module);
    const { imports, exports, providers } = module;
    const exported = [...imports].filter(({ metatype }) => exports.has(metatype));
    if (exports.has(token) && providers.has(token)) yield module;
    else yield* exportersOf(token, exported, seen);
  }
}
