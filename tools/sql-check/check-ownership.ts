import ts from 'typescript';
import moduleOrder from '../../libs/server/module-order.json';
import type { Fault, TableUse } from './fault';
import type { Model } from './schema';
import type { Source } from './source';

/** The writes to another module's table that are allowed. */
const EXCEPTIONS = [
  // A batch of submissions and its audit entries are one statement, so that they commit together in one round trip.
  { query: 'submit-runs', table: 'audit_entries' },
  { query: 'submit-and-claim', table: 'audit_entries' },
];

/** The folder of the Nx project that a file is in. */
const projectOf = (file: string): string => file.slice(0, file.indexOf('/src/'));

/** Only its owner writes a table, though retention may delete. A module that reads one must depend on the owner. */
export function checkOwnership(source: Source, models: Map<string, Model>, uses: TableUse[]): Fault[] {
  const owners = new Map(Array.from(models.values(), ({ table, owner }) => [table, owner]));
  const imports = source.findAll(ts.isImportDeclaration).map((node) => ({
    project: projectOf(source.placeOf(node).file),
    from: (node.moduleSpecifier as ts.StringLiteral).text,
  }));

  function dependsOn(project: string, owner: string): boolean {
    if (imports.some((found) => found.project === project && found.from === `@berthage/${owner}`)) return true;
    const config = JSON.parse(source.read(`${project}/project.json`) ?? '{}') as { implicitDependencies?: string[] };
    return config.implicitDependencies?.includes(owner) ?? false;
  }

  function objectionTo({ file, query, table, access }: TableUse): string | undefined {
    const project = projectOf(file);
    const module = project.slice(project.lastIndexOf('/') + 1);
    const owner = owners.get(table);
    if (owner === undefined || owner === module) return undefined;
    const what = `${query}: ${module} ${access === 'delete' ? 'deletes from' : `${access}s`} ${table}, which ${owner} owns.`;
    const isAllowed =
      access === 'read' ||
      (access === 'delete' && module === 'retention') ||
      EXCEPTIONS.some((exception) => exception.query === query && exception.table === table);
    if (!isAllowed) return `${what} Call a store function that ${owner} exports.`;
    if (moduleOrder.slice(0, moduleOrder.indexOf(owner)).includes(module))
      return `${what} Move the query to ${owner} or a later module, since ${module} may not depend on it.`;
    if (!dependsOn(project, owner)) return `${what} Name ${owner} in implicitDependencies in ${project}/project.json.`;
    return undefined;
  }

  return uses.flatMap((use) => {
    const message = objectionTo(use);
    return message === undefined ? [] : [{ file: use.file, line: use.line, message }];
  });
}
