import {
  endpointOf,
  ImageRequest,
  type Operation,
  type OperationName,
  operations,
  ProblemDetails,
} from '@berthage/contracts';
import { z } from 'zod';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** The OpenAPI 3.1 document, made from the contracts that the server validates by. */
export function openApiDocument(version: string): object {
  const schemas: Record<string, unknown> = {};
  const toJsonSchema = (schema: z.ZodType, io: 'input' | 'output'): JsonSchema => {
    const converted = z.toJSONSchema(schema, {
      io,
      // Answers may gain fields, so their schemas must not forbid them.
      override: ({ jsonSchema }) => {
        if (io === 'output') delete jsonSchema.additionalProperties;
      },
    });
    const { $defs, $schema, ...rest } = JSON.parse(
      JSON.stringify(converted).replaceAll('#/$defs/', '#/components/schemas/'),
    ) as JsonSchema;
    Object.assign(schemas, $defs);
    return rest;
  };
  const json = (schema: z.ZodType, io: 'input' | 'output', type = 'application/json'): object => ({
    [type]: { schema: toJsonSchema(schema, io) },
  });

  const paths: Record<string, Record<string, object>> = {};
  for (const name of Object.keys(operations) as OperationName[]) {
    const { summary, access, query, body, response, status }: Operation = operations[name];
    const { method, path } = endpointOf(name);
    const header = (headerName: string): object => ({ name: headerName, in: 'header', schema: { type: 'string' } });
    const parameters = [
      ...[...path.matchAll(/:(\w+)/g)].map(([, param]) => ({
        name: param,
        in: 'path',
        required: true,
        schema: { type: 'string' },
      })),
      ...Object.entries(query ? (toJsonSchema(query, 'output').properties ?? {}) : {}).map(([param, schema]) => ({
        name: param,
        in: 'query',
        schema,
      })),
      ...(method === 'POST' && access !== 'worker' && access !== 'public' ? [header('Idempotency-Key')] : []),
      ...(query?.shape.dryRun ? [header('If-Match')] : []),
    ];
    const content = response === 'event_stream' ? { 'text/event-stream': {} } : response && json(response, 'output');
    const answersAtOnce = status !== undefined && (query?.shape.dryRun ?? query?.shape.wait) !== undefined;

    (paths[path.replace(/:(\w+)/g, '{$1}')] ??= {})[method.toLowerCase()] = {
      operationId: name,
      summary,
      'x-access': access,
      security: access === 'public' ? [] : [{ bearer: [] }, ...(access === 'worker' ? [] : [{ session: [] }])],
      parameters,
      requestBody: body && {
        required: true,
        content: body === 'archive' ? { 'application/gzip': {}, ...json(ImageRequest, 'input') } : json(body, 'input'),
      },
      responses: {
        ...(answersAtOnce && { 200: { description: 'The preview, or the run once it has ended', content } }),
        [status ?? (response ? 200 : 204)]: { description: 'Done', content },
        default: { description: 'Refused', content: json(ProblemDetails, 'output', 'application/problem+json') },
      },
    };
  }
  const securitySchemes = {
    bearer: { type: 'http', scheme: 'bearer' },
    session: { type: 'apiKey', in: 'cookie', name: 'berthage_session' },
  };
  return { openapi: '3.1.0', info: { title: 'Berthage', version }, paths, components: { schemas, securitySchemes } };
}
