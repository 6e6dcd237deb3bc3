import type { ComponentChildren, TargetedSubmitEvent, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { asProblem, type Problem } from '../data/api.js';
import { refreshAll } from '../data/query.js';
import { Notice } from '../parts/layout.js';
import { useDashboard } from '../shell/context.js';

export function Modal({ title, children }: { title: string; children: ComponentChildren }): VNode {
  const { closeDialog } = useDashboard();
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={closeDialog}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

export function NoteField(): VNode {
  return (
    <label>
      <span>
        Note{' '}
        <span class="muted">
          · recorded with the name <bdi>{useDashboard().app.actor}</bdi>
        </span>
      </span>
      <input
        name="note"
        required
        pattern=".*\S.*"
        maxLength={1000}
        autocomplete="off"
        placeholder="Why, and what you checked"
      />
    </label>
  );
}

interface ActionFormProps {
  verb: string;
  /** Marks an action that cannot be undone, whose button is shown in red. */
  irreversible?: boolean;
  /** Why the action cannot be taken now. If it is set, it is shown in place of the form. */
  unavailableReason?: string | undefined;
  /** Takes the action, and gives the message to show afterwards. */
  perform(note: string, fields: FormData): Promise<string>;
  children: ComponentChildren;
}

/** Says what will happen, asks for a note, and keeps what was typed if the action is refused. */
export function ActionForm({ verb, irreversible, unavailableReason, perform, children }: ActionFormProps): VNode {
  const { showToast } = useDashboard();
  const form = useRef<HTMLFormElement>(null);
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState<Problem>();
  const close = (): void => form.current?.closest('dialog')?.close();
  useLayoutEffect(() => {
    // The field is focused after the dialog has opened, because opening moves the focus too.
    queueMicrotask(() => {
      form.current?.querySelector<HTMLElement>('input, textarea, footer button')?.focus({ preventScroll: true });
      // What the operator must read first is at the top.
      form.current?.closest('dialog')?.scrollTo(0, 0);
    });
  }, []);

  const submit = async (event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> => {
    event.preventDefault();
    if (busy) return;
    const fields = new FormData(event.currentTarget);
    setBusy(true);
    setProblem(undefined);
    try {
      showToast(await perform(String(fields.get('note')).trim(), fields));
      close();
    } catch (error) {
      setProblem(asProblem(error));
      if (!form.current) showToast(asProblem(error).message);
    }
    setBusy(false);
    refreshAll();
  };

  return (
    <form ref={form} onSubmit={submit}>
      {unavailableReason ? <Notice tone="plain" title={unavailableReason} /> : children}
      {!unavailableReason && <NoteField />}
      <footer>
        {problem && (
          <div role="alert">
            <Notice tone="bad" title={problem.message}>
              {problem.mayHaveTakenEffect && <p>It may have been done all the same. Look before you try again.</p>}
            </Notice>
          </div>
        )}
        <button type="button" onClick={close}>
          Close
        </button>
        {!unavailableReason && (
          <button type="submit" class={irreversible ? 'danger' : 'primary'} aria-disabled={busy}>
            {verb}
          </button>
        )}
      </footer>
    </form>
  );
}
