export type { KafkaClient, KafkaOptions } from './adapters/kafka/client.js';
export type {
  Admin,
  Admission,
  Cancellation,
  Children,
  Count,
  EventRecord,
  Findings,
  History,
  HistoryEntry,
  KeptParked,
  ListedRequest,
  ListFilter,
  Page,
  Precondition,
  QuarantineEntry,
  Relative,
  RescheduleOptions,
  Resolution,
  ResolveOptions,
  Shortlist,
  SignalRecord,
  StepRecord,
} from './define/admin.js';
export { type App, type AppOptions, defineApp, type TransactionStart } from './define/app.js';
export type { BulkAccount, BulkFilter, BulkOptions, BulkPreview, BulkStep, BulkTarget } from './define/bulk.js';
export type { AppCheck, AppFinding, Check } from './define/checks.js';
export type { HandlerCommand } from './define/command.js';
export { defineCommand, type HandlerContext, type TransactionContext } from './define/command.js';
export type { Database, Register, Transaction } from './define/database.js';
export type { Command, InputOf, ResultOf, RetryPolicy, Throttle } from './define/definition.js';
export type { Example } from './define/examples.js';
export type { Guard, GuardContext, GuardOptions, Token } from './define/guard.js';
export { type ApplyResult, defineMachine, type Machine } from './define/machine.js';
export type {
  ExecuteOptions,
  FollowOptions,
  Health,
  LookupOptions,
  MigrateOptions,
  Once,
  ServeAdminOptions,
  ServeOptions,
  Server,
  SubmitOptions,
  WatchTokenOptions,
  Worker,
  WorkOptions,
} from './define/once.js';
export { defer, inDoubt, isRejection, notSent, type Rejection, reject } from './define/outcomes.js';
export type {
  Overview,
  Purged,
  ScopeBacklog,
  SinkState,
  ThrottleUse,
  Waiting,
} from './define/overview.js';
export type { Pause, PauseLogEntry, PauseResult, PauseTarget, ResumeResult } from './define/pauses.js';
export { defineSchedule, type Schedule, type ScheduleOptions } from './define/schedule.js';
export type { ScheduleFilter, ScheduleRecord, Schedules } from './define/schedule-api.js';
export type { Authenticate, Caller, Routes } from './define/serving.js';
export type { NoSignals, SendSignal, SignalOptions, SignalReceipt, SignalSchemas } from './define/signals.js';
export { bullmqSink, type Emit, kafkaSink, type Sink, type WireEvent, webhookSink } from './define/sinks.js';
export { bullmqSource, type Decode, kafkaSource, type Source, type SourceMessage } from './define/sources.js';
export { defineThrottle, type ThrottleOptions } from './define/throttle.js';
export type { TransitionCommand } from './define/transition.js';
export { defineTransition } from './define/transition.js';
export type {
  ChildOptions,
  FinalRecord,
  RunAllOptions,
  SleepOptions,
  WaitForOptions,
  WaitOptions,
  WaitResult,
} from './define/waits.js';
export {
  type CallOptions,
  defineWorkflow,
  type Finding,
  type ReconcileContext,
  type SendContext,
  type Steps,
  type WorkflowCommand,
  type WorkflowContext,
} from './define/workflow.js';
export type { Envelope } from './request/envelope.js';
export { OncewardError, type RefusalCode, SetupError } from './request/errors.js';
export { childId } from './request/identity.js';
export type { Json, Stored } from './request/json.js';
export type { Logger } from './request/log.js';
export type { Receipt, RequestRecord, Status, Suspension } from './request/record.js';
export { tickId } from './request/tick-id.js';
export type { ConnectOptions } from './runtime/adapters.js';
export { connect } from './runtime/connect.js';
