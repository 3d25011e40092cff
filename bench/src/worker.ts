// The process of one subject. It answers each message with one message.
import type { Load } from './drive.js';
import { SUBJECTS, type SubjectName } from './subjects/index.js';
import type { Client } from './subject.js';
import type { WorkloadName } from './workloads.js';

export type Order = 'usage' | { readonly workload: WorkloadName; readonly load: Load };

async function main(name: SubjectName, url: string): Promise<void> {
  const subject = await SUBJECTS[name](url);
  // These load mysql2, which a subject may have had to instrument first.
  const [{ drive }, { WORKLOADS }] = await Promise.all([import('./drive.js'), import('./workloads.js')]);
  const answer = async (order: Order): Promise<void> => {
    if (order === 'usage') return void process.send?.(process.resourceUsage());
    const { run } = WORKLOADS[order.workload];
    const client = subject as Client;
    const once = (account: number) =>
      client.request ? client.request(() => run(client, account)) : run(client, account);
    process.send?.(await drive(once, order.load));
  };
  process.on('message', (order: Order) => void answer(order)).on('disconnect', () => process.exit());
  process.send?.({ url: 'url' in subject ? subject.url : undefined });
}

void main(process.argv[2] as SubjectName, process.argv[3] as string);
