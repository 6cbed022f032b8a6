import ts from 'typescript';
import type { Fault, Place } from './fault';
import type { Source } from './source';

export interface DeclaredStatement extends Place {
  name: string;
  sql: string;
  parameters: ts.Type;
  row: ts.Type;
}

export function isNewStatement(node: ts.Node): node is ts.NewExpression {
  return ts.isNewExpression(node) && ts.isIdentifier(node.expression) && node.expression.text === 'Statement';
}

export function findStatements(source: Source): { statements: DeclaredStatement[]; faults: Fault[] } {
  const { checker } = source;
  const statements: DeclaredStatement[] = [];
  const faults: Fault[] = [];
  for (const node of source.findAll(isNewStatement)) {
    const place = source.placeOf(node);
    // The compiler joins a template whose parts are all constants, and gives the result a literal type.
    const [name, sql] = (node.arguments ?? []).map((argument) => {
      const type = checker.getTypeAtLocation(argument);
      return type.isStringLiteral() ? type.value : undefined;
    });
    const [parameters, row] = checker.getTypeArguments(checker.getTypeAtLocation(node) as ts.TypeReference);
    if (name === undefined || sql === undefined || parameters === undefined || row === undefined) {
      const rule = 'The name and the SQL must be constant: interpolate only `const` strings and numbers.';
      faults.push({ ...place, message: `${name ?? 'Statement'}: ${rule}` });
      continue;
    }
    const namesake = statements.find((other) => other.name === name);
    if (namesake)
      faults.push({ ...place, message: `${name}: The name is taken by ${namesake.file}:${namesake.line}.` });
    statements.push({ ...place, name, sql, parameters, row });
  }
  return { statements, faults };
}
