CREATE TABLE "payment_ledger" (
	"operation_id" text NOT NULL,
	"entry" text NOT NULL,
	"tenant_id" text NOT NULL,
	"payment_id" text NOT NULL,
	"debit" text NOT NULL,
	"credit" text NOT NULL,
	"currency" text NOT NULL,
	"amount" bigint NOT NULL,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	CONSTRAINT "payment_ledger_pk" PRIMARY KEY("operation_id","entry"),
	CONSTRAINT "payment_ledger_moves_money" CHECK ("payment_ledger"."amount" > 0 and "payment_ledger"."debit" <> "payment_ledger"."credit")
);
--> statement-breakpoint
CREATE TABLE "payment_operations" (
	"operation_id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"payment_id" text NOT NULL,
	"kind" text NOT NULL,
	"status" text DEFAULT 'pending' NOT NULL,
	"currency" text NOT NULL,
	"amount" bigint NOT NULL,
	"request_id" text,
	"reference" text,
	"failure_code" text,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "payments" (
	"tenant_id" text NOT NULL,
	"payment_id" text NOT NULL,
	"status" text NOT NULL,
	"currency" text NOT NULL,
	"amount" bigint NOT NULL,
	"captured" bigint DEFAULT 0 NOT NULL,
	"refunded" bigint DEFAULT 0 NOT NULL,
	"refunding" bigint DEFAULT 0 NOT NULL,
	"attempt_id" text NOT NULL,
	"reference" text,
	"version" integer DEFAULT 0 NOT NULL,
	CONSTRAINT "payments_pk" PRIMARY KEY("tenant_id","payment_id"),
	CONSTRAINT "payments_by_reference" UNIQUE("reference"),
	CONSTRAINT "payments_capture_within_amount" CHECK ("payments"."amount" > 0 and "payments"."captured" between 0 and "payments"."amount"),
	CONSTRAINT "payments_refunds_within_capture" CHECK ("payments"."refunded" >= 0 and "payments"."refunding" >= 0 and "payments"."refunded" + "payments"."refunding" <= "payments"."captured")
);
--> statement-breakpoint
CREATE TABLE "payment_events" (
	"event_id" text PRIMARY KEY NOT NULL,
	"tenant_id" text,
	"payment_id" text,
	"report" jsonb NOT NULL,
	"effect" text NOT NULL,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
--> statement-breakpoint
ALTER TABLE "payment_ledger" ADD CONSTRAINT "payment_ledger_operation_fk" FOREIGN KEY ("operation_id") REFERENCES "public"."payment_operations"("operation_id") ON DELETE no action ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "payment_operations" ADD CONSTRAINT "payment_operations_payment_fk" FOREIGN KEY ("tenant_id","payment_id") REFERENCES "public"."payments"("tenant_id","payment_id") ON DELETE no action ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "payment_ledger_by_payment" ON "payment_ledger" USING btree ("tenant_id","payment_id");--> statement-breakpoint
CREATE INDEX "payment_operations_by_payment" ON "payment_operations" USING btree ("tenant_id","payment_id");--> statement-breakpoint
CREATE INDEX "payment_events_by_payment" ON "payment_events" USING btree ("tenant_id","payment_id");