import { createServer } from 'node:http';
import { listen, type Listening } from './listen.js';

/** A payment provider on a bad day: it accepts every request and answers none. */
export function startPaymentApi(): Promise<Listening> {
  return listen(createServer(() => undefined));
}

export class PaymentsClient {
  constructor(private readonly url: string) {}

  async charge(orderId: number): Promise<void> {
    await fetch(`${this.url}/charges`, { method: 'POST', body: JSON.stringify({ orderId }) });
  }
}
