import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { callsIn } from '../data/available-actions.js';
import { examplesOf } from '../data/example.js';
import { useQuery } from '../data/query.js';
import { identityOf, type Request } from '../data/shapes.js';
import { Json } from '../parts/values.js';

interface Sample {
  summary: string;
  values: unknown[];
}

const GENERAL: Sample = {
  summary: 'No request has shown its shape yet. Enter what the code would have returned, such as one of these',
  values: [{ id: 'ch_123', status: 'paid' }, 'ch_123', null],
};

async function findSample(request: Request, step: string | undefined): Promise<Sample> {
  const [latest] = (await call('list', { command: request.command, status: 'succeeded', limit: 1 })).items;
  const steps = latest && step !== undefined ? (await call('history', identityOf(latest))).steps : [];
  const value = step === undefined ? latest?.result : callsIn(steps, 'done').find(({ name }) => name === step)?.value;
  if (value !== undefined) return { summary: 'See its shape in another request that succeeded', values: [value] };
  const schema = step !== undefined && (await call('valueSchema', { ...identityOf(request), step }));
  return schema ? { summary: "See its shape, by the call's schema", values: examplesOf(schema) } : GENERAL;
}

/** An example of the value that a resolve takes. */
export function SampleValue({ request, step }: { request: Request; step: string | undefined }): VNode | null {
  const { data, problem } = useQuery(
    request.command,
    () => findSample(request, step),
    () => undefined,
  );
  if (!data) return problem ? <p class="muted">No example could be read. {problem.message}</p> : null;
  return (
    <details open={data === GENERAL}>
      <summary>{data.summary}</summary>
      <div class="stack tight">
        {data.values.map((value) => (
          <Json key={JSON.stringify(value)} value={value} />
        ))}
      </div>
    </details>
  );
}
