import type { VNode } from 'preact';
import type { Pause } from '../data/shapes.js';
import { Time } from './values.js';

/** Says what a pause covers, such as "every command in the scope acme". */
export function PausedWork({ pause: { command, scope } }: { pause: Pause }): VNode {
  return (
    <>
      {command ?? 'every command'} in {scope === null ? 'every scope' : scope ? 'the scope ' : 'the empty scope'}
      {scope && <bdi>{scope}</bdi>}
    </>
  );
}

export function PauseOrigin({ pause: { at, actor, note } }: { pause: Pause }): VNode {
  return (
    <>
      Paused <Time at={at} /> by <bdi>{actor ?? 'someone'}</bdi>
      {note ? (
        <>
          : “<bdi>{note}</bdi>”
        </>
      ) : (
        '.'
      )}
    </>
  );
}
