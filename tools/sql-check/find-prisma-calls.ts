import ts from 'typescript';
import type { Access, TableUse } from './fault';
import type { Model } from './schema';
import type { MethodCall, Source } from './source';

export interface PrismaCall {
  node: MethodCall;
  uses: TableUse[];
}

/** Prisma uses the same words for a model's methods and for the keys of a nested write. */
function accessOf(word: string): Access | undefined {
  if (/^(find(Unique|First|Many)(OrThrow)?|count|aggregate|groupBy)$/.test(word)) return 'read';
  if (/^((create|update)(Many(AndReturn)?)?|upsert|connectOrCreate)$/.test(word)) return 'write';
  return /^delete(Many)?$/.test(word) ? 'delete' : undefined;
}

export function findPrismaCalls(source: Source, models: Map<string, Model>): PrismaCall[] {
  return source.methodCalls().flatMap((node) => {
    const method = node.expression.name.text;
    const access = accessOf(method);
    const model = access && models.get(modelNameOf(source, node.expression.expression) ?? '');
    if (access === undefined || model === undefined) return [];
    const call = { ...source.placeOf(node), query: `${model.name}.${method}` };
    const uses = [{ table: model.table, access }, ...usesThroughRelations(source.checker, models, model, node)];
    return [{ node, uses: uses.map((use) => ({ ...call, ...use })) }];
  });
}

/** Prisma's types take the checker seconds to work out, so it is not asked about the usual `db.model`. */
function modelNameOf(source: Source, receiver: ts.Expression): string | undefined {
  const [, initial, rest] = /\b(?:db|tx|queries)\s*\.(\w)(\w*)$/.exec(receiver.getText()) ?? [];
  if (initial !== undefined) return initial.toUpperCase() + (rest ?? '');
  return /^(\w+)Delegate$/.exec(source.classOf(receiver) ?? '')?.[1];
}

/** Reads the arguments as they are written, and follows the constants and functions that they name. */
function usesThroughRelations(
  checker: ts.TypeChecker,
  models: Map<string, Model>,
  calledModel: Model,
  call: MethodCall,
): { table: string; access: Access }[] {
  const uses: { table: string; access: Access }[] = [];
  const following = new Set<ts.Node>();

  function follow(symbol: ts.Symbol | undefined, model: Model): void {
    const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    const declaration = target?.valueDeclaration;
    if (declaration === undefined || following.has(declaration)) return;
    following.add(declaration);
    if (ts.isVariableDeclaration(declaration) && declaration.initializer) visit(declaration.initializer, model);
    if (ts.isFunctionDeclaration(declaration) && declaration.body) visit(declaration.body, model);
    following.delete(declaration);
  }

  function visit(node: ts.Node, model: Model): void {
    // What is awaited is the result of another query, and a type has no keys to read.
    if (ts.isAwaitExpression(node) || ts.isTypeNode(node)) return;
    if (ts.isPropertyAccessExpression(node)) return visit(node.expression, model);
    if (ts.isIdentifier(node)) return follow(checker.getSymbolAtLocation(node), model);
    if (!ts.isPropertyAssignment(node) && !ts.isShorthandPropertyAssignment(node))
      return ts.forEachChild(node, (child) => visit(child, model));

    const key = node.name.getText();
    const field = model.fields.get(key);
    const related = field && models.get(field.type);
    if (field && !related) return;
    const access = related ? 'read' : accessOf(key);
    const inner = related ?? model;
    if (access) uses.push({ table: inner.table, access });
    if (ts.isShorthandPropertyAssignment(node)) return follow(checker.getShorthandAssignmentValueSymbol(node), inner);
    // To connect two rows is to write the one that holds the foreign key.
    if (related && !field.holdsForeignKey && /^\{\s*(connect|disconnect|set)\b/.test(node.initializer.getText()))
      uses.push({ table: related.table, access: 'write' });
    visit(node.initializer, inner);
  }

  for (const argument of call.arguments) visit(argument, calledModel);
  return uses;
}
