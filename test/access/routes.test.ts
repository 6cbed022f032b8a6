import { expect, test } from 'vitest';
import { http, useSharedInstallation } from '../support/fixtures';
import { rules } from './rules';

const site = useSharedInstallation();

// routes.full.test.ts tries each rule with every kind of caller.
test('every route in the OpenAPI document has a rule', async () => {
  const { paths } = (await http(site).get('/openapi.json')).body;
  const routes = Object.values(paths).flatMap((methods) =>
    Object.values(methods).map(({ operationId }) => operationId),
  );
  expect(Object.keys(rules).sort()).toEqual(routes.sort());
});
