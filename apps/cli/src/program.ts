import { Option } from 'commander';
import { addAdminCommands } from './commands/admin';
import { addAuditCommand } from './commands/audit';
import { addAuthCommands } from './commands/auth';
import { addBackupCommands } from './commands/backup';
import { addCapacityCommands } from './commands/capacity';
import { addCompletionCommand } from './commands/completion';
import { addCredentialCommands } from './commands/credentials';
import { addDeployCommands } from './commands/deploy';
import { addDevCommand } from './commands/dev';
import { addDoctorCommand } from './commands/doctor';
import { addEnvironmentCommands } from './commands/env';
import { addHistoryCommand } from './commands/history';
import { addIncidentCommands } from './commands/incidents';
import { addInitCommand } from './commands/init';
import { addLogsCommand } from './commands/logs';
import { addMemberCommands } from './commands/members';
import { addProjectCommands } from './commands/project';
import { addRunCommands } from './commands/runs';
import { addScheduleCommands } from './commands/schedule';
import { addSearchCommand } from './commands/search';
import { addSecretCommands } from './commands/secrets';
import { addServerCommand } from './commands/server';
import { addUsageCommand } from './commands/usage';
import { addWebhookCommands } from './commands/webhook';
import { addWorkerSizeCommands } from './commands/worker-size';
import { Program } from './context';
import { Invocation, type Io } from './invocation';

/** The command tree, from which help, completion and the reference all come. */
export function buildProgram(version: string, io: Io = process): Program {
  const program = new Program(new Invocation(io))
    .description('A control plane for AI-agent workers')
    .version(version)
    .option('--project <name>', 'id, slug or org/slug (default: from berthage.yaml)')
    .addOption(new Option('--output <format>').choices(['text', 'json']))
    .option('--json', 'the same as --output json')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: (text) => io.stdout.write(text), writeErr: (text) => io.stderr.write(text) })
    .exitOverride();

  addServerCommand(program, version);
  addInitCommand(program);
  addProjectCommands(program);
  addDevCommand(program);
  addDeployCommands(program);
  addWorkerSizeCommands(program);
  addUsageCommand(program);
  addHistoryCommand(program);
  addCapacityCommands(program);
  addRunCommands(program);
  addSearchCommand(program);
  addScheduleCommands(program);
  addIncidentCommands(program);
  addEnvironmentCommands(program);
  addLogsCommand(program);
  addWebhookCommands(program);
  addSecretCommands(program);
  addAuthCommands(program, version);
  addMemberCommands(program);
  addCredentialCommands(program);
  addAuditCommand(program);
  addAdminCommands(program);
  addBackupCommands(program, version);
  addDoctorCommand(program, version);
  addCompletionCommand(program);
  return program;
}
