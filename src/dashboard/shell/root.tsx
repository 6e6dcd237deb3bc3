import type { TargetedSubmitEvent, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { apiEvents, asProblem, call, signIn } from '../data/api.js';
import { refreshAll, useQuery } from '../data/query.js';
import { Loaded } from '../parts/states.js';
import { Shell } from './shell.js';

/** `interrupted` keeps an open dialog, with what was typed in it, beneath the sign-in. */
type Access = 'in' | 'out' | 'refused' | 'interrupted';

/** The dashboard, or the sign-in once the API asks for a key. */
export function Root(): VNode {
  const [access, setAccess] = useState<Access>('in');
  useLayoutEffect(() => {
    const leave = (next: Access): void => setAccess((now) => (now === 'in' ? next : now));
    apiEvents.addEventListener('signed-out', () => setAccess('out'));
    apiEvents.addEventListener('key-needed', () => leave('out'));
    apiEvents.addEventListener('key-refused', () =>
      leave(document.querySelector('dialog[open]') ? 'interrupted' : 'refused'),
    );
  }, []);
  const enter = (): void => {
    setAccess('in');
    refreshAll();
  };
  const signIn = <SignIn access={access} onDone={enter} />;
  if (access === 'out' || access === 'refused') return <main class="centered-page">{signIn}</main>;
  return (
    <>
      <AppLoader />
      {access === 'interrupted' && <Cover onClose={() => setAccess('refused')}>{signIn}</Cover>}
    </>
  );
}

function Cover({ onClose, children }: { onClose(): void; children: VNode }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="cover" aria-label="Sign in" onClose={onClose}>
      {children}
    </dialog>
  );
}

function AppLoader(): VNode {
  const query = useQuery(
    'app',
    () => call('app', {}),
    (app) => (app ? 60_000 : 5000),
  );
  if (query.data) return <Shell app={query.data} />;
  return (
    <main class="centered-page">
      <Loaded query={query}>{() => null}</Loaded>
    </main>
  );
}

function SignIn({ access, onDone }: { access: Access; onDone(): void }): VNode {
  const [refusal, setRefusal] = useState<string>();
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (access !== 'interrupted') document.title = 'Sign in · Onceward';
    field.current?.focus();
  }, []);
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    signIn(field.current?.value.trim() ?? '').then(onDone, (error: unknown) => {
      const { code, message } = asProblem(error);
      setRefusal(code === 'UNAUTHENTICATED' ? 'That is not one of the admin keys.' : message);
    });
  };
  return (
    <form class="card sign-in" onSubmit={submit}>
      <img src="icon.svg" alt="" width="40" height="40" />
      <h1>Sign in to Onceward</h1>
      {access !== 'out' && (
        <p>
          Your key is no longer accepted. It may have been revoked or changed.
          {access === 'interrupted' && ' What you typed is kept.'}
        </p>
      )}
      <p class="muted">
        Use your key from <code>ONCEWARD_ADMIN_KEYS</code>, without its name. This tab keeps it until you close it.
      </p>
      <label>
        Admin key
        <input
          ref={field}
          type="password"
          required
          pattern="[ -~]+"
          title="A key is plain ASCII."
          autocomplete="current-password"
        />
      </label>
      {refusal && (
        <p role="alert" class="refusal">
          {refusal}
        </p>
      )}
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
