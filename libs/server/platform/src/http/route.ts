import { endpointOf, type Operation, type OperationName, operations } from '@berthage/contracts';
import {
  applyDecorators,
  createParamDecorator,
  type ExecutionContext,
  HttpCode,
  RequestMapping,
  RequestMethod,
  SetMetadata,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { WaitLimit } from '../jobs/wakeups';

const OPERATION = 'berthage:operation';
/** The call is a property of its request. In a WeakMap, both would outlive several garbage collections. */
const CALL = Symbol('call');

/** Serves an operation of the contracts, which give its method, path, status, schemas and access rule. */
export function Route(name: OperationName): MethodDecorator {
  const { method, path } = endpointOf(name);
  const { status, response }: Operation = operations[name];
  return applyDecorators(
    RequestMapping({ path, method: RequestMethod[method] }),
    HttpCode(status ?? (response ? 200 : 204)),
    SetMetadata(OPERATION, name),
  );
}

export function operationOf(context: ExecutionContext): OperationName {
  return Reflect.getMetadata(OPERATION, context.getHandler()) as OperationName;
}

/** A guard leaves the authenticated, validated call here for `@Checked()`. */
export function admit(request: FastifyRequest, call: unknown): void {
  Reflect.set(request, CALL, call);
}

export const Checked = createParamDecorator((_: unknown, context: ExecutionContext): unknown => {
  const call: unknown = Reflect.get(context.switchToHttp().getRequest<FastifyRequest>(), CALL);
  if (call === undefined) throw new Error(`No guard admitted ${operationOf(context)}`);
  return call;
});

export function bearerToken(request: FastifyRequest): string | undefined {
  return /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
}

/** Waits for as long as the client stays connected, up to `timeoutMs`. */
export function waitLimitOf(reply: FastifyReply, timeoutMs: number): WaitLimit {
  return { timeoutMs, abandoned: () => reply.raw.destroyed };
}
