CREATE TABLE "invoices" (
	"tenant_id" text NOT NULL,
	"subscription_id" text NOT NULL,
	"due_on" date NOT NULL,
	"amount" integer NOT NULL,
	"charge_id" text NOT NULL,
	CONSTRAINT "invoices_pk" PRIMARY KEY("tenant_id","subscription_id","due_on")
);
--> statement-breakpoint
CREATE TABLE "subscriptions" (
	"tenant_id" text NOT NULL,
	"subscription_id" text NOT NULL,
	"status" text DEFAULT 'active' NOT NULL,
	"amount" integer NOT NULL,
	"card" text NOT NULL,
	"starts_on" date NOT NULL,
	"months_paid" integer DEFAULT 0 NOT NULL,
	"due_on" date GENERATED ALWAYS AS ((starts_on + make_interval(months => months_paid))::date) STORED NOT NULL,
	CONSTRAINT "subscriptions_pk" PRIMARY KEY("tenant_id","subscription_id")
);
--> statement-breakpoint
ALTER TABLE "invoices" ADD CONSTRAINT "invoices_subscription_fk" FOREIGN KEY ("tenant_id","subscription_id") REFERENCES "public"."subscriptions"("tenant_id","subscription_id") ON DELETE no action ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "subscriptions_due" ON "subscriptions" USING btree ("due_on","tenant_id","subscription_id") WHERE status = 'active';