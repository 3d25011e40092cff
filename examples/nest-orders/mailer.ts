import { Injectable } from '@nestjs/common';
import { SlowDependency } from 'txbound/nest';

/** Stands for a mail provider's client. Called inside a transaction, it throws. */
@Injectable()
@SlowDependency('mailer')
export class Mailer {
  async confirm(orderId: number): Promise<void> {
    console.log(`Confirmed order ${orderId}.`);
  }
}
