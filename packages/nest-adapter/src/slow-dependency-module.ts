import { Module, type DynamicModule, type InjectionToken, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { slowDependency, type SlowDependencyOptions } from 'txbound';
import { z } from 'zod';
import { check } from 'txbound/adapter';
import { checkImports } from './check-imports.js';

export interface SlowDependencyModuleOptions extends SlowDependencyOptions {
  /** Appears in errors and events. */
  readonly name: string;
  /** The provider to guard, such as `HttpService`. */
  readonly provide: InjectionToken;
  /** The module that exports it. Import it here alone: start-up fails if Nest would inject the unguarded provider instead. */
  readonly imports: DynamicModule['imports'];
}

const schema = z.looseObject({
  name: check.label,
  provide: z.custom<InjectionToken>(Boolean, "expected a provider's class or token"),
  imports: z.array(z.any()),
});

const ORIGINAL = Symbol('the provider to guard');
const CHECK = Symbol('the check of its importers');
const LIFECYCLE_HOOKS: readonly PropertyKey[] = [
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
];

/** Gives the original a second token, since a provider cannot inject the token that it provides. */
@Module({})
class OriginalModule {}

/** `@SlowDependency` for a provider whose class is not yours to decorate. */
@Module({})
export class SlowDependencyModule {
  /** Exports a guarded stand-in under the provider's own token. */
  static register(options: SlowDependencyModuleOptions): DynamicModule {
    const { name, provide, imports, ...guard } = check.options(schema, options, 'SlowDependencyModule');
    const original: DynamicModule = {
      module: OriginalModule,
      imports,
      providers: [{ provide: ORIGINAL, useExisting: provide }],
      exports: [ORIGINAL],
    };
    const useFactory = (target: object): object => withoutLifecycle(slowDependency(name, target, guard));
    const checkModules = (modules: ModulesContainer): OnModuleInit => ({
      onModuleInit: () => checkImports(modules, provide, SlowDependencyModule),
    });
    return {
      module: SlowDependencyModule,
      imports: [original],
      providers: [
        { provide, inject: [ORIGINAL], useFactory },
        { provide: CHECK, inject: [ModulesContainer], useFactory: checkModules },
      ],
      exports: [provide],
    };
  }
}

/** Nest calls the original's hooks, and would call them again on the stand-in. */
function withoutLifecycle(standIn: object): object {
  // The stand-in runs a method on the original, which has the private fields, only when it is itself the receiver.
  const onStandIn: ProxyHandler<() => unknown> = {
    apply: (method, receiver, args): unknown => Reflect.apply(method, receiver === view ? standIn : receiver, args),
  };
  const view: object = new Proxy(standIn, {
    get(_, key): unknown {
      if (LIFECYCLE_HOOKS.includes(key)) return undefined;
      const member: unknown = Reflect.get(standIn, key);
      return typeof member === 'function' && key !== 'constructor'
        ? new Proxy(member as () => unknown, onStandIn)
        : member;
    },
  });
  return view;
}
