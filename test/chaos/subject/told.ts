import type { RequestRecord } from 'onceward';
import type { Answer } from '../checker/evidence.js';

export type Told = Pick<Answer, 'status' | 'detail' | 'attempts'> & Pick<RequestRecord, 'suspended'>;

export function tell(record: RequestRecord | undefined): Told {
  if (!record) return { status: 'missing', detail: '' };
  const { command, status, result, error, reason, attempts, suspended } = record;
  if (status !== 'succeeded') return { status, detail: error?.code ?? reason ?? '', attempts, suspended };
  // The middleware stores a route's whole answer, of which its caller has noted the body.
  const detail = command === 'guard:http' ? (result as { body: string }).body : JSON.stringify(result);
  return { status, detail, attempts };
}

export function refusal(error: { code?: string; message: string }): Told {
  return { status: error.code ?? 'THROWN', detail: error.message };
}
