interface JsonSchema {
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  properties?: Record<string, JsonSchema>;
  items?: JsonSchema;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
}

const PLAIN: Record<string, unknown> = { string: '…', number: 0, integer: 0, boolean: false, object: {} };

/** Values of the shape that a JSON Schema describes: one for each of its alternatives. */
export function examplesOf(schema: JsonSchema): unknown[] {
  const alternatives = schema.anyOf ?? schema.oneOf;
  if (alternatives) return alternatives.flatMap(examplesOf);
  if ('const' in schema) return [schema.const];
  if (schema.enum)
    return [schema.enum.every((each) => typeof each === 'string') ? schema.enum.join(' or ') : schema.enum[0]];
  if (schema.items) return [examplesOf(schema.items).slice(0, 1)];
  if (!schema.properties) return [PLAIN[[schema.type].flat()[0] ?? ''] ?? null];
  return [Object.fromEntries(Object.entries(schema.properties).map(([key, inner]) => [key, examplesOf(inner)[0]]))];
}
