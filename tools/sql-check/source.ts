import { join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';
import type { Place } from './fault';

/** No query takes a type from these, and to read their declarations would take seconds. */
const UNNEEDED_PACKAGE = /node_modules\/(?!(@prisma|@types\/(node|pg)|pg[\w-]*|zod)\/)/;

/** The server's source files, parsed, with a checker that works out only the types that it is asked for. */
export class Source {
  readonly checker: ts.TypeChecker;
  readonly files: ts.SourceFile[];

  constructor(readonly root: string) {
    const tsconfig: unknown = ts.readConfigFile('tsconfig.base.json', (path) => ts.sys.readFile(path)).config;
    const { options } = ts.parseJsonConfigFileContent(tsconfig, ts.sys, resolve('.'));
    const notSource = ['**/*.test.ts', '**/*.fixture.ts', '**/generated'];
    const names = ts.sys.readDirectory(resolve(root), ['.ts'], notSource, ['libs/server', 'apps/server']);
    const host = ts.createCompilerHost(options);
    host.jsDocParsingMode = ts.JSDocParsingMode.ParseNone;
    host.fileExists = (path) => !UNNEEDED_PACKAGE.test(path) && ts.sys.fileExists(path);
    const program = ts.createProgram(names, options, host);
    this.checker = program.getTypeChecker();
    this.files = names.flatMap((name) => program.getSourceFile(name) ?? []);
  }

  read(path: string): string | undefined {
    return ts.sys.readFile(join(this.root, path));
  }

  placeOf(node: ts.Node): Place {
    const file = node.getSourceFile();
    const { line } = file.getLineAndCharacterOfPosition(node.getStart());
    return { file: relative(this.root, file.fileName).replaceAll(sep, '/'), line: line + 1 };
  }

  /** The name of the class or interface of which the expression is an instance. */
  classOf(expression: ts.Expression): string | undefined {
    return this.checker.getTypeAtLocation(expression).getNonNullableType().getSymbol()?.name;
  }

  findAll<Found extends ts.Node>(matches: (node: ts.Node) => node is Found): Found[] {
    const found: Found[] = [];
    const visit = (node: ts.Node): void => {
      if (matches(node)) found.push(node);
      ts.forEachChild(node, visit);
    };
    this.files.forEach(visit);
    return found;
  }

  /** Every `receiver.method(…)`. */
  methodCalls(): MethodCall[] {
    return this.findAll(
      (node): node is MethodCall => ts.isCallExpression(node) && ts.isPropertyAccessExpression(node.expression),
    );
  }
}

export type MethodCall = ts.CallExpression & { expression: ts.PropertyAccessExpression };
