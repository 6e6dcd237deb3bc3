import type { TargetedSubmitEvent, VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { call, hasKey, signOut } from '../data/api.js';
import { useQuery } from '../data/query.js';
import { go, href, type Route, useRoute } from '../data/route.js';
import type { AppInfo } from '../data/shapes.js';
import { FindPage } from '../pages/find.js';
import { InboxPage, inboxCount } from '../pages/inbox.js';
import { MachinesPage } from '../pages/machines.js';
import { OverviewPage } from '../pages/overview.js';
import { QuarantinePage } from '../pages/quarantine.js';
import { RequestPage } from '../pages/request.js';
import { RequestsPage } from '../pages/requests.js';
import { SchedulesPage } from '../pages/schedules.js';
import { Icon } from '../parts/icon.js';
import { Empty } from '../parts/states.js';
import { DashboardContext } from './context.js';
import { useScrollMemory } from './scroll.js';
import { ShortcutHelp, useShortcuts } from './shortcuts.js';
import { switchTheme } from './theme.js';

const TOAST_MS = 8000;
const SECTIONS = [
  ['Overview', 'overview'],
  ['Requests', 'requests', 'request', 'find'],
  ['Inbox', 'inbox', 'quarantine'],
  ['Schedules', 'schedules'],
  ['Machines', 'machines'],
] as const;

function Page({ page, params }: Route): VNode {
  const { id, scope } = params;
  if (page === 'overview') return <OverviewPage span={params.span} />;
  if (page === 'requests') return <RequestsPage params={params} />;
  if (page === 'request' && id && scope !== undefined) return <RequestPage requestId={id} scope={scope} />;
  if ((page === 'find' || page === 'request') && id) return <FindPage text={id} />;
  if (page === 'inbox') return <InboxPage />;
  if (page === 'quarantine') return <QuarantinePage params={params} />;
  if (page === 'schedules') return <SchedulesPage params={params} />;
  if (page === 'machines') return <MachinesPage />;
  return (
    <Empty icon="search" title="There is no such page">
      The link may be cut short. <a href={href('overview')}>Go to the overview.</a>
    </Empty>
  );
}

function Sections({ page }: { page: string }): VNode {
  const { data, problem } = useQuery(
    'inbox count',
    () => call('overview', { spanMs: 10_000 }),
    () => 10_000,
  );
  const count = data ? inboxCount(data) : 0;
  const badge = problem ? '?' : count > 999 ? '999+' : count > 0 && String(count);
  return (
    <nav aria-label="Sections">
      {SECTIONS.map(([name, first, ...others]) => (
        <a key={name} href={href(first)} aria-current={[first, ...others].some((own) => own === page) && 'page'}>
          <Icon name={first} />
          {name}
          {first === 'inbox' && badge && (
            <span class="count" title={problem && 'The count could not be read'}>
              {badge}
            </span>
          )}
        </a>
      ))}
    </nav>
  );
}

function SearchBox({ onFind }: { onFind(): void }): VNode {
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    go('find', { id: String(new FormData(event.currentTarget).get('id')) });
    event.currentTarget.reset();
    onFind();
  };
  return (
    <form class="search-box" onSubmit={submit}>
      <Icon name="search" />
      <input
        id="find"
        name="id"
        type="search"
        required
        pattern=".*\S.*"
        aria-label="Find a request by its id"
        placeholder="Paste a request_id"
        autocomplete="off"
        spellcheck={false}
      />
      <kbd>/</kbd>
    </form>
  );
}

export function Shell({ app }: { app: AppInfo }): VNode {
  const route = useRoute();
  const [dialog, setDialog] = useState<VNode | undefined>(undefined);
  const openDialog = (opened: VNode): void => setDialog(opened);
  const closeDialog = (): void => setDialog(undefined);
  const [toast, setToast] = useState<{ message: string }>();
  const main = useRef<HTMLElement>(null);
  const focusPage = (): void => main.current?.focus({ preventScroll: true });
  const showHelp = (): void => openDialog(<ShortcutHelp />);
  useShortcuts(showHelp);
  useScrollMemory(href(route.page, route.params));
  useLayoutEffect(() => {
    closeDialog();
    focusPage();
  }, [route.page, route.params.id, route.params.scope, route.params.cursor]);
  useEffect(() => {
    const timer = setTimeout(() => setToast(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [toast]);

  return (
    <DashboardContext.Provider value={{ app, openDialog, closeDialog, showToast: (message) => setToast({ message }) }}>
      <header class="top">
        <a class="brand" href={href('overview')}>
          <img src="icon.svg" alt="" width="26" height="26" />
          <b>Onceward</b>
          <span class="muted">{app.name}</span>
        </a>
        <Sections page={route.page} />
        <SearchBox onFind={focusPage} />
        <div class="account">
          <button
            type="button"
            class="quiet keys"
            aria-label="Keyboard shortcuts"
            title="Keyboard shortcuts"
            onClick={showHelp}
          >
            ?
          </button>
          <button type="button" class="quiet" aria-label="Switch theme" title="Switch theme" onClick={switchTheme}>
            <Icon name="theme" />
          </button>
          <span title="Your actions are recorded under this name">{app.actor}</span>
          {hasKey() && (
            <button type="button" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        <Page {...route} />
      </main>
      {dialog}
      <div role="status" class="toast">
        {toast && <p>{toast.message}</p>}
      </div>
    </DashboardContext.Provider>
  );
}
