CREATE TABLE public.digests (
    study_id integer NOT NULL,
    fingerprint text NOT NULL,
    content text NOT NULL
);

CREATE TABLE public.jobs (
    study_id integer NOT NULL,
    id bigint NOT NULL,
    params text NOT NULL,
    seed bigint NOT NULL,
    case_row bigint NOT NULL,
    expected_flops double precision NOT NULL,
    upper_flops double precision NOT NULL,
    bound_flops double precision NOT NULL,
    deadline double precision NOT NULL,
    quorum integer NOT NULL,
    fleet text NOT NULL,
    purpose text NOT NULL,
    created double precision NOT NULL,
    submitted boolean NOT NULL,
    state smallint NOT NULL,
    original bigint
);

CREATE TABLE public.kotree_version (
    version_num character varying(32) NOT NULL
);

CREATE TABLE public.models (
    study_id integer NOT NULL,
    name text NOT NULL,
    content bytea,
    follow text
);

CREATE TABLE public.outcomes (
    study_id integer NOT NULL,
    number bigint NOT NULL,
    job_id bigint NOT NULL,
    state smallint NOT NULL,
    metrics text NOT NULL,
    cpu_time double precision,
    elapsed double precision,
    host bigint NOT NULL,
    owner bigint NOT NULL,
    host_speed double precision,
    at_least_flops double precision,
    reason text NOT NULL,
    received double precision NOT NULL
);

CREATE TABLE public.readings (
    study_id integer NOT NULL,
    number bigint NOT NULL,
    content text NOT NULL
);

CREATE TABLE public.revisions (
    study_id integer NOT NULL,
    number integer NOT NULL,
    first_job bigint NOT NULL,
    spec text NOT NULL,
    layout text NOT NULL,
    changes text NOT NULL,
    created double precision NOT NULL
);

CREATE TABLE public.rulings (
    study_id integer NOT NULL,
    host bigint NOT NULL,
    ruling text NOT NULL,
    ignored_from bigint
);

CREATE TABLE public.snapshots (
    study_id integer NOT NULL,
    part integer NOT NULL,
    fingerprint text NOT NULL,
    data bytea NOT NULL
);

CREATE TABLE public.studies (
    id integer NOT NULL,
    name text NOT NULL,
    token text NOT NULL,
    name_prefix text,
    spec text NOT NULL,
    cases text,
    policy text NOT NULL,
    sampler text,
    seed bigint NOT NULL,
    created double precision NOT NULL,
    paused boolean NOT NULL,
    alarm text,
    epoch integer NOT NULL,
    app_version text,
    version_first_job bigint NOT NULL,
    trouble text,
    heartbeat_due double precision,
    assessment json
);

CREATE SEQUENCE public.studies_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.studies_id_seq OWNED BY public.studies.id;

CREATE TABLE public.votes (
    study_id integer NOT NULL,
    job_id bigint NOT NULL,
    state smallint NOT NULL,
    metrics text NOT NULL,
    cpu_time double precision,
    elapsed double precision,
    host bigint NOT NULL,
    owner bigint NOT NULL,
    host_speed double precision,
    at_least_flops double precision,
    reason text NOT NULL,
    received double precision NOT NULL,
    original bigint NOT NULL,
    cause smallint NOT NULL,
    verdict smallint NOT NULL,
    suspicion smallint NOT NULL
);

ALTER TABLE ONLY public.studies ALTER COLUMN id SET DEFAULT nextval('public.studies_id_seq'::regclass);

ALTER TABLE ONLY public.digests
    ADD CONSTRAINT digests_pkey PRIMARY KEY (study_id);

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (study_id, id);

ALTER TABLE ONLY public.kotree_version
    ADD CONSTRAINT kotree_version_pkc PRIMARY KEY (version_num);

ALTER TABLE ONLY public.models
    ADD CONSTRAINT models_pkey PRIMARY KEY (study_id, name);

ALTER TABLE ONLY public.outcomes
    ADD CONSTRAINT one_outcome_of_a_kind UNIQUE (study_id, job_id, state);

ALTER TABLE ONLY public.outcomes
    ADD CONSTRAINT outcomes_pkey PRIMARY KEY (study_id, number);

ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_pkey PRIMARY KEY (study_id, number);

ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (study_id, number);

ALTER TABLE ONLY public.rulings
    ADD CONSTRAINT rulings_pkey PRIMARY KEY (study_id, host);

ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (study_id, part);

ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_name_key UNIQUE (name);

ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.votes
    ADD CONSTRAINT votes_pkey PRIMARY KEY (study_id, job_id);

CREATE INDEX jobs_by_state ON public.jobs USING btree (study_id, state, id);

CREATE INDEX votes_by_verdict ON public.votes USING btree (study_id, verdict);

ALTER TABLE ONLY public.digests
    ADD CONSTRAINT digests_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.models
    ADD CONSTRAINT models_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.outcomes
    ADD CONSTRAINT outcomes_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.rulings
    ADD CONSTRAINT rulings_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);

ALTER TABLE ONLY public.votes
    ADD CONSTRAINT votes_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(id);
