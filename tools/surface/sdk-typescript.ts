import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { note, type Surface } from './compare';

type Signature = ts.SignatureDeclaration;

/** From the declarations that the package ships. Types are compared as text, so one that is only reworded counts as changed. */
export function typescriptSurface(packageFolder: string): Surface {
  const { name, exports } = JSON.parse(readFileSync(join(packageFolder, 'package.json'), 'utf8')) as {
    name: string;
    exports: Record<string, { types: string }>;
  };
  const entries = Object.entries(exports).map(([path, { types }]) => ({
    module: join(name, path),
    file: join(packageFolder, types),
  }));
  const program = ts.createProgram(
    entries.map(({ file }) => file),
    { noLib: true, types: [], module: ts.ModuleKind.Preserve },
  );
  const checker = program.getTypeChecker();
  const surface: Surface = {};
  for (const { module, file } of entries) {
    const source = program.getSourceFile(file);
    const symbol = source && checker.getSymbolAtLocation(source);
    if (symbol === undefined) throw new Error(`${file} is not a module`);
    for (const exported of checker.getExportsOfModule(symbol)) {
      const target = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      for (const node of target.declarations ?? []) noteNode(surface, `${module} ${exported.name}`, node);
    }
  }
  return surface;
}

const printer = ts.createPrinter({ removeComments: true });
const textOf = (node: ts.Node): string =>
  printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()).replace(/\s+/g, ' ');

function noteNode(surface: Surface, place: string, node: ts.Node): void {
  const { typeParameters = [], heritageClauses = [] } = node as Partial<ts.InterfaceDeclaration>;
  note(surface, place, {
    offers: [
      ...typeParameters.map((parameter, at) => `has type parameter ${at + 1}, ${textOf(parameter)}`),
      ...heritageClauses.map(textOf).map((clause) => clause.trim()),
      ...(ts.isClassDeclaration(node) ? ['is a class'] : []),
    ],
    demands: typeParameters.flatMap((parameter, at) => (parameter.default ? [] : `requires type parameter ${at + 1}`)),
  });

  if (ts.isFunctionLike(node)) noteSignature(surface, place, node);
  else if (ts.isClassDeclaration(node) || ts.isInterfaceDeclaration(node) || ts.isTypeLiteralNode(node))
    noteMembers(surface, place, node.members, !ts.isClassDeclaration(node));
  else if (ts.isUnionTypeNode(node)) for (const type of node.types) noteNode(surface, place, type);
  else if (ts.isTypeNode(node)) note(surface, place, { offers: [`is ${textOf(node)}`] });
  else {
    const { type, initializer } = node as Partial<ts.PropertyDeclaration>;
    if (type) noteNode(surface, place, type);
    else if (initializer) note(surface, place, { offers: [`is ${textOf(initializer)}`] });
  }
}

function noteSignature(surface: Surface, place: string, { parameters, type }: Signature): void {
  for (const [at, parameter] of parameters.entries()) {
    const isRequired = !parameter.questionToken && !parameter.dotDotDotToken;
    note(surface, place, { demands: isRequired ? [`requires argument ${at + 1}`] : [] });
    noteNode(surface, `${place}(${at + 1})`, parameter);
  }
  if (type === undefined) return;
  noteNode(surface, `${place}()`, type);
  const results = ts.isUnionTypeNode(type) ? type.types : [type];
  note(surface, place, {
    demands: results.filter((one) => !ts.isTypeLiteralNode(one)).map((one) => `may return ${textOf(one)}`),
  });
}

/** Users both read an interface and write objects that fit it, so its members can become neither required nor optional. */
function noteMembers(
  surface: Surface,
  place: string,
  members: readonly (ts.ClassElement | ts.TypeElement)[],
  usersWriteIt: boolean,
): void {
  for (const member of members) {
    if (ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Private) continue;
    const name = member.name ? textOf(member.name) : ts.isConstructorDeclaration(member) ? 'constructor' : '*';
    if (!(member as ts.TypeElement).questionToken)
      note(surface, place, { offers: [`always has ${name}`], demands: usersWriteIt ? [`requires ${name}`] : [] });
    noteNode(surface, `${place}.${name}`, member);
  }
}
