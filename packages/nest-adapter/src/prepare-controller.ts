import { PATH_METADATA, ROUTE_ARGS_METADATA, SSE_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import { MetadataScanner } from '@nestjs/core';
import { check, currentContext, transactionalMethod, Visit } from 'txbound/adapter';

const ANSWERS_BY_ITSELF = new Map([
  [RouteParamtypes.RESPONSE, '@Res()'],
  [RouteParamtypes.NEXT, '@Next()'],
]);

/**
 * Ties each `@Transactional()` handler to its client, and refuses one that could answer before its commit.
 * `passthrough` is no exception: nothing stops such a handler from sending, and its cookies would go out with the error
 * of a failed commit.
 */
export function prepareController(controller: { name: string; prototype: Record<string, object> }): void {
  for (const key of new MetadataScanner().getAllMethodNames(controller.prototype)) {
    const method = controller.prototype[key]!;
    const transactional = transactionalMethod(method);
    if (!transactional) continue;
    if (Reflect.hasMetadata(PATH_METADATA, method)) transactional.onEnter = enterHandler;
    const culprit = Reflect.getMetadata(SSE_METADATA, method) ? '@Sse()' : responseParameter(controller, key);
    if (!culprit) continue;
    throw check.invalid(
      '@Transactional',
      `${controller.name}.${key} uses ${culprit}, so it could answer before its transaction has committed. Move the ` +
        'database work to a @Transactional() method of a provider, and answer after awaiting that',
    );
  }
}

/** A handler that is called inside another transaction is only a part of that. */
function enterHandler(): void {
  const [visit, transaction] = [Visit.current, currentContext().scope?.transaction];
  if (transaction && !visit?.transaction?.running) visit?.adopt(transaction);
}

function responseParameter(controller: object, key: string): string | undefined {
  // Each key is `type:index`.
  const parameters = Object.keys((Reflect.getMetadata(ROUTE_ARGS_METADATA, controller, key) as object) ?? {});
  return parameters.map((parameter) => ANSWERS_BY_ITSELF.get(Number(parameter.split(':')[0]))).find(Boolean);
}
