import { Agent, request } from 'node:http';
import { Child } from './child.js';
import { drive, type Load, type Timing } from './drive.js';
import type { SubjectName } from './subjects/index.js';
import type { Order } from './worker.js';
import type { WorkloadName } from './workloads.js';

export interface Sample extends Timing {
  /** User and system time of the subject's process, for one run. */
  readonly cpuUs: number;
  readonly peakMb: number;
}

/** One subject in a process of its own. */
export class Runner {
  readonly #child: Child<Order>;
  readonly #ready: Promise<{ url?: string }>;
  readonly #agent = new Agent({ keepAlive: true });

  constructor(name: SubjectName, url: string) {
    this.#child = new Child(require.resolve('./worker.js'), name, url);
    this.#ready = this.#child.answer();
  }

  /** A service gets its load from this process, so that only its own work is counted. */
  async sample(workload: WorkloadName, load: Load): Promise<Sample> {
    const { url } = await this.#ready;
    const before = await this.#child.ask<NodeJS.ResourceUsage>('usage');
    const timing = await (url
      ? drive((id) => this.#post(`${url}/${id}`), load)
      : this.#child.ask<Timing>({ workload, load }));
    const after = await this.#child.ask<NodeJS.ResourceUsage>('usage');
    const cpuUs = after.userCPUTime + after.systemCPUTime - before.userCPUTime - before.systemCPUTime;
    return { ...timing, cpuUs: cpuUs / timing.runs, peakMb: after.maxRSS / 1024 };
  }

  stop(): Promise<void> {
    this.#agent.destroy();
    return this.#child.stop();
  }

  #post(url: string): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const sent = request(url, { method: 'POST', agent: this.#agent }, (response) =>
        response.resume().on('end', resolve),
      );
      sent.on('error', reject).end();
    });
  }
}
