import { createRequire } from 'node:module';
import type { Command } from 'commander';
import { COMMAND_TABLE } from './command-table.ts';
import { EXIT, reportFailure } from './failure.ts';
import { version } from './version.ts';

// commander is CommonJS; requiring it skips the scan for exports that importing it would pay for.
const commander = createRequire(import.meta.url)('commander') as typeof import('commander');

const OVERVIEW = `
Start with:
  deltamark diff monday.csv tuesday.csv -k id
  deltamark changes accounts.csv -c accounts -k id

"deltamark COMMAND --help" has a command's options and examples.`;

/** Runs one command line and sets the exit code. Never rejects. */
export async function runProgram(args: readonly string[]): Promise<void> {
  // Whoever writes learns of a failure through the write's callback. A closed standard error must not stop a run.
  process.stdout.on('error', () => {});
  process.stderr.on('error', () => {});
  process.on('uncaughtException', (error) => process.exit(reportFailure(error)));
  try {
    const program = await createProgram(args[0] === 'help' ? args[1] : args[0]);
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof commander.CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
    else exitAfter(error);
  }
}

/** An input that is still open, or a reader that has stalled, must not keep a failed command alive. */
function exitAfter(error: unknown): void {
  process.exitCode = reportFailure(error);
  process.stderr.write('', () => process.exit());
}

async function createProgram(chosen: string | undefined): Promise<Command> {
  const program = new commander.Command('deltamark')
    .description('Finds what changed in a keyed data set, and remembers a change as done only once it was delivered.')
    .version(version(), '-V, --version', 'print the version')
    .helpOption('-h, --help', 'print this help')
    .helpCommand(false)
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText('after', OVERVIEW);

  for (const [heading, commands] of Object.entries(COMMAND_TABLE)) {
    for (const [name, summary] of Object.entries(commands)) {
      const command = program.command(name).summary(summary).helpGroup(heading);
      if (name !== chosen) continue;
      command.showHelpAfterError(`"deltamark ${name} --help" lists its options.`);
      const { define } = (await import(`./commands/${name}.js`)) as { define(command: Command): void };
      define(command);
    }
  }
  return program.commandsGroup('Help:').helpCommand('help [command]', "print a command's help");
}
