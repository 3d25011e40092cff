import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { duration, factor, positive, repeated, threshold, whole } from './arguments.js';
import { capture, type CaptureOptions } from './commands/capture.js';
import { doctor, type DoctorOptions } from './commands/doctor.js';
import { kill, type KillOptions } from './commands/kill.js';
import { plan, type PlanOptions } from './commands/plan.js';
import { Failure, type ExitCode } from './failure.js';
import { THRESHOLDS } from './findings/thresholds.js';
import { complain } from './output.js';

const DEFAULTS = Object.entries(THRESHOLDS).map(([name, value]) => `${name}=${value}`);

/** Runs the command in `process.argv`. Bad usage throws a `CommanderError`, after its message has been printed. */
export async function run(): Promise<ExitCode | undefined> {
  let exitCode: ExitCode | undefined;
  const { version } = JSON.parse(readFileSync(join(__dirname, '../../../package.json'), 'utf8')) as { version: string };
  const program = new Command('txbound')
    .description('Find out what holds the connections of a MySQL or MariaDB server.')
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: (message) => complain(usageMessage(message)) });

  withApps(withServer(program.command('doctor')))
    .description('rank what is wrong, with its evidence, its owner and the next action')
    .option('--json', 'print JSON')
    .option('--watch', 'repeat until interrupted')
    .option('--interval <seconds>', 'time between the rounds of --watch', duration, 5)
    .option('--jaeger <url>', 'link each trace to this Jaeger')
    .addOption(new Option('--from <file>', 'read a capture in place of a server').conflicts(['watch', 'app']))
    .option('--baseline <file>', 'show what has changed since this capture')
    .option('--threshold <name=value>', `change a threshold; repeatable (${DEFAULTS.join(' ')})`, threshold)
    .addHelpText('after', '\nExit code: 0 no finding, 1 warning, 2 critical, 3 could not tell.')
    .action(async (url: string | undefined, options: DoctorOptions) => {
      if (url && options.from !== undefined) throw new Failure('Give either a server or --from, not both.');
      exitCode = await doctor(orDefault(url), options);
    });

  withServer(program.command('kill').argument('<id>', 'a thread id, as doctor prints it', whole(1)))
    .description('show what a thread would lose, ask, and kill it if it is still at the same work')
    .option('-y, --yes', 'do not ask')
    .option('--force', 'kill even a transaction within its declared age limit')
    .action(async (id: number, url: string | undefined, options: KillOptions) => {
      exitCode = await kill(id, orDefault(url), options);
    });

  withApps(withServer(program.command('capture').argument('<file>', 'where to save it')))
    .description('save the evidence as JSON, without passwords or values')
    .option('--force', 'replace the file if it exists')
    .action(async (file: string, url: string | undefined, options: CaptureOptions) => {
      exitCode = await capture(file, orDefault(url), options);
    });

  withApps(withServer(program.command('plan')))
    .description('size a pool, and check the fleet against max_connections')
    .option('--rate <number>', 'borrows a second in one instance, at peak', positive)
    .option('--hold-ms <number>', 'mean time that a borrow holds its connection', positive)
    .option('--calls', 'the work calls other services while it holds a connection')
    .option('--seconds <seconds>', 'how long to measure with --app', duration, 5)
    .option('--instances <count>', 'most instances at once (default: one for each --app, or 1)', whole(1))
    .option('--headroom <factor>', 'pool size over mean use', factor, 2)
    .option('--reserve <count>', 'connections kept for everything else', whole(0), 10)
    .option('--max-connections <count>', "use this in place of the server's", whole(1))
    .option('--json', 'print JSON')
    .action(async (url: string | undefined, options: PlanOptions) => {
      exitCode = await plan(orDefault(url), options);
    });

  await program.parseAsync();
  return exitCode;
}

function withServer(command: Command): Command {
  return command
    .argument('[url]', 'mysql://user:password@host:3306 (default: DATABASE_URL)')
    .option('--timeout <seconds>', 'give up on what has not answered by then', duration, 5);
}

function withApps(command: Command): Command {
  const header = new Option('--header <header>', 'send "Name: value" to each --app; repeatable');
  return command
    .option('--app <url>', 'where an application serves monitor(db); repeatable', repeated)
    .addOption(header.env('TXBOUND_APP_HEADER').argParser<string[]>(repeated));
}

function orDefault(url: string | undefined): string | undefined {
  return url ?? process.env.DATABASE_URL;
}

/** On one line, and without the value of a misspelt option or a stray argument, which may be a secret. */
function usageMessage(message: string): string {
  return message
    .replace(/^error: /, '')
    .replace(/^(unknown option '[^=']*)=.*'/s, "$1'")
    .replace(/^(too many arguments.* got \d+).*/s, '$1.')
    .trim()
    .replaceAll('\n', ' ');
}
