import type { VNode } from 'preact';
import { PauseButton, ResumeButton } from '../actions/pause.js';
import { about, between, duration, number } from '../data/format.js';
import { href } from '../data/route.js';
import type { Overview } from '../data/shapes.js';
import { Card } from '../parts/layout.js';
import { PausedWork, PauseOrigin } from '../parts/pause.js';
import { Badge, Time } from '../parts/values.js';

interface Props {
  overview: Overview;
}

function listed(...parts: (string | false | null)[]): string {
  return parts.filter(Boolean).join(' · ');
}

export function Backlogs({ overview: { at, scopes, pauses } }: Props): VNode | null {
  if (scopes.length === 0) return null;
  return (
    <Card title="Largest backlogs" hint="Scopes take turns, so a large backlog delays only its own scope.">
      <ul>
        {scopes.map(({ scope, backlog, oldestAt, throttled, paused, estimated }) => {
          const own = pauses.items.filter((each) => each.scope === scope);
          const whole = own.find(({ command }) => command === null);
          const pause = whole ?? own[0];
          return (
            <li key={scope} class="item brief">
              <div>
                <a class="id" href={href('requests', { scope, status: 'queued, not suspended' })}>
                  {scope ? <bdi>{scope}</bdi> : 'No scope'}
                </a>
                <span class="muted">
                  {listed(
                    backlog > 0 && `${about(backlog, estimated)} ready`,
                    oldestAt && `oldest ${between(oldestAt, at)}`,
                    throttled > 0 && `${about(throttled, estimated)} throttled`,
                    paused > 0 && `${about(paused, estimated)} paused`,
                  )}
                </span>
              </div>
              {pause && <ResumeButton pause={pause} />}
              {!whole && <PauseButton scope={scope} />}
            </li>
          );
        })}
      </ul>
    </Card>
  );
}

/** A limit must not be rounded. */
function exactSpan(ms: number): string {
  const rounded = duration(ms);
  if (duration(ms - 1) !== rounded) return rounded;
  return `${(ms / 1000).toLocaleString('en', { maximumFractionDigits: 3 })} s`;
}

export function Throttles({ overview: { throttles } }: Props): VNode | null {
  if (throttles.length === 0) return null;
  return (
    <Card title="Throttles">
      <ul>
        {throttles.map(({ name, perScope, rate, concurrency, waiting, pausedUntil, estimated }) => (
          <li key={name} class="item brief">
            <div>
              <span class="id">{name}</span>
              <span class="muted">
                {perScope && 'In the busiest scope: '}
                {listed(
                  rate && `${number(rate.used)} of ${number(rate.count)} turns in ${exactSpan(rate.perMs)}`,
                  concurrency && `${number(concurrency.running)} of ${number(concurrency.limit)} running`,
                )}
              </span>
              {pausedUntil && (
                <span>
                  The provider has asked for a wait, which ends <Time at={pausedUntil} />.
                </span>
              )}
            </div>
            <Badge tone={waiting > 0 ? 'busy' : 'plain'}>{`${about(waiting, estimated)} waiting`}</Badge>
          </li>
        ))}
      </ul>
    </Card>
  );
}

export function Pauses({ overview: { pauses, paused } }: Props): VNode | null {
  const { items, total } = pauses;
  if (total === 0) return null;
  const leftOut = total > items.length ? ` These are the newest ${items.length} of ${number(total)} pauses.` : '';
  return (
    <Card
      title="Pauses"
      hint={`Requests held: ${about(paused.count, paused.estimated)}. They are not backlog.${leftOut}`}
    >
      <ul>
        {items.map((pause) => (
          <li key={JSON.stringify([pause.command, pause.scope])} class="item brief">
            <div>
              <b>
                <PausedWork pause={pause} />
              </b>
              <span class="muted">
                <PauseOrigin pause={pause} />
              </span>
            </div>
            <ResumeButton pause={pause} />
          </li>
        ))}
      </ul>
    </Card>
  );
}
