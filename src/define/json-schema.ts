import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import type { Schema } from './definition.js';

/** What a schema takes, as JSON Schema. It gives `undefined` if the schema's library cannot say. */
export function toJsonSchema(schema: Schema): Record<string, unknown> | undefined {
  const { jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>;
  try {
    // With this option, zod leaves a field that it cannot describe unconstrained, instead of giving up on the whole.
    return jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } });
  } catch {
    return undefined;
  }
}
