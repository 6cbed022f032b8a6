import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';

export interface Model {
  name: string;
  table: string;
  /** The module after which the model's schema file is named. */
  owner: string;
  /** A relation has the name of another model as its type. */
  fields: Map<string, { type: string; holdsForeignKey: boolean }>;
}

/** By name. Prisma's own parser does not say which file a model came from. */
export function readModels(folder: string): Map<string, Model> {
  const models = new Map<string, Model>();
  for (const file of readdirSync(folder)) {
    const schema = readFileSync(join(folder, file), 'utf8');
    for (const [, name = '', body = ''] of schema.matchAll(/^model (\w+) \{(.*?)^\}/gms)) {
      const fields: Model['fields'] = new Map();
      for (const [line, field = '', type = ''] of body.matchAll(/^ +(\w+) +(\w+).*/gm))
        fields.set(field, { type, holdsForeignKey: line.includes('fields:') });
      const table = /@@map\("(\w+)"\)/.exec(body)?.[1] ?? name;
      models.set(name, { name, table, owner: basename(file, '.prisma'), fields });
    }
  }
  return models;
}
