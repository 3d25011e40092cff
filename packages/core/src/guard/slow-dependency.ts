import { isPromise } from 'node:util/types';
import { z } from 'zod';
import { currentFrame } from '../context/frame.js';
import { decoratedMethod, type AnyFunction, type DecoratorArguments } from '../decorate.js';
import { CallSite } from '../observe/call-site.js';
import { invalid, label, oneOf, parseOptions } from '../options.js';
import { quoted } from '../text.js';
import { enclosingTransactions } from '../transaction/propagation.js';
import { callersIn, noteOpenCall, refusal, waitingTransactions } from './check.js';
import { interceptCalls, type Interceptor } from './intercept.js';

export interface SlowDependencyOptions {
  /** `warn` reports the call and lets it run, for finding the calls in an existing service. Default `throw`. */
  readonly mode?: 'throw' | 'warn' | undefined;
}

export interface SlowDependencyDecorator {
  <Target extends object>(target: Target, context?: ClassDecoratorContext | ClassMethodDecoratorContext): Target;
  (target: object, key: string | symbol, descriptor: PropertyDescriptor): void;
}

const schema = z.strictObject({ name: label, mode: oneOf(['throw', 'warn']).default('throw') });

/**
 * Returns a stand-in for a function, client object or class, whose calls throw `SLOW_DEPENDENCY` inside a
 * transaction. The target itself is not changed, so use only the stand-in.
 */
export function slowDependency<Target extends object>(
  name: string,
  target: Target,
  options?: SlowDependencyOptions,
): Target {
  const guard = createGuard(name, options, 'slowDependency');
  if (Object(target) !== target) throw invalid('slowDependency', 'the target must be a function, an object or a class');
  return interceptCalls(target, guard);
}

/** `slowDependency` for a class or a method. */
export function SlowDependency(name: string, options?: SlowDependencyOptions): SlowDependencyDecorator {
  const guard = createGuard(name, options, '@SlowDependency');
  return ((...args: DecoratorArguments): unknown => {
    const [target, context] = args;
    if (context === undefined || (typeof context === 'object' && context.kind === 'class'))
      return interceptCalls(target, guard);
    const decorated = decoratedMethod(...args);
    if (!decorated)
      throw invalid('@SlowDependency', 'it decorates classes and methods; for a field use slowDependency()');
    return decorated.replaceWith(function guarded(this: unknown, ...parameters: unknown[]): unknown {
      return guard(() => Reflect.apply(decorated.method, this, parameters), guarded);
    } as AnyFunction);
  }) as SlowDependencyDecorator;
}

function createGuard(given: string, options: SlowDependencyOptions | undefined, caller: string): Interceptor {
  const { name, mode } = parseOptions(schema, { ...options, name: given }, caller);
  const call = `The slow dependency ${quoted(name)}`;
  return (proceed, entry) => {
    const frame = currentFrame();
    const callers = callersIn(frame);
    if (callers.length === 0) return proceed();
    const callSite = new CallSite(entry);
    const [transaction] = waitingTransactions(frame);
    // One that was begun by hand may not be waiting for this call, so it can only report it.
    const refuses = transaction && mode === 'throw' && enclosingTransactions(frame).length > 0;
    // Thrown even for an async target: a rejection that nobody awaits would crash the process and let the commit through.
    if (refuses) throw refusal(transaction, name, call, callSite);

    transaction?.report({
      type: 'slow-dependency',
      transaction: transaction.plan.name,
      dependency: name,
      refused: false,
      callSite: String(callSite),
      message: `${call} was called at ${callSite}, during ${transaction}, opened at ${transaction.plan.callSite}. Move it to after the commit.`,
    });
    const result = proceed();
    const close = noteOpenCall(callers, { target: `dependency ${name}`, callSite });
    // Only a plain promise: then() on anything else may start work, or lose the methods that the caller expects.
    if (isPromise(result) && result.constructor.name === 'Promise' && Object.keys(result).length === 0) {
      return result.finally(close);
    }
    close();
    return result;
  };
}
