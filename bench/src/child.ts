import { fork, type ChildProcess, type Serializable } from 'node:child_process';
import { once } from 'node:events';

/** A subject's process. It sends one message when it is ready, and one for each order. */
export class Child<Order extends Serializable> {
  readonly #process: ChildProcess;

  constructor(script: string, subject: string, url: string) {
    this.#process = fork(script, [subject, url]).on('exit', (code, signal) => {
      if (code || signal) throw new Error(`The process of "${subject}" failed.`);
    });
  }

  async answer<T>(): Promise<T> {
    return (await once(this.#process, 'message'))[0] as T;
  }

  ask<T>(order: Order): Promise<T> {
    this.#process.send(order);
    return this.answer();
  }

  /** The process exits at once, whatever work it still has. */
  async stop(): Promise<void> {
    this.#process.disconnect();
    await once(this.#process, 'exit');
  }
}
