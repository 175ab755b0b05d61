-- A ledger of revision 0002, with a kept Job on GKE. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE attempts (
	run_id VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	cloud VARCHAR NOT NULL, 
	location VARCHAR NOT NULL, 
	machine VARCHAR NOT NULL, 
	spot BOOLEAN NOT NULL, 
	request JSON NOT NULL, 
	job INTEGER, 
	ended_by VARCHAR, 
	detail TEXT, 
	exit_code INTEGER, 
	started_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	PRIMARY KEY (run_id, number)
);
INSERT INTO "attempts" VALUES('dev-f3kv9p',1,'gke','us-central1','g2-standard-4',0,'{"spec": {"name": "dev", "kind": "train", "resources": [{"accelerators": "L4:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "node_selector": {}, "tolerations": [], "image_pull_secret": null, "queue": null, "run_as_user": 1000, "schedule_timeout": "10m", "cloud": "gke", "project": "lab", "location": "us-central1", "zones": [], "disk_size": 50, "autoscale": {"min": 1, "max": 3}, "auto_provisioning": null, "namespace": "research", "network": {"subnet": null, "pod_range": null}, "service_account": null, "reservation": null}], "order": "written", "container": {"image": "localhost:1/python:3", "shm_size": null, "login": null}, "python": null, "run": "nvidia-smi -L", "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": "gs://results/runs", "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "2h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "gke", "machine": "g2-standard-4", "region": "us-central1", "zones": [], "cpus": 4, "memory": 16.0, "gpu": "L4", "gpu_type": "nvidia-l4", "gpu_count": 1, "gpu_attached": false, "spot": false, "usd_hour": 0.7068, "known": true}, "zone": null}, "environment": "dev-f3kv9p", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPA3p7DDf9i4lJmDPBEfUL6uxSI26uc8I/ONm7GY7BoH", "kept": true, "deadline": 1798685206.0, "seed_storage": null, "floor": 0}',1,'exit',NULL,0,1.79859457596500968935e+09,1.79859459949801421159e+09);
CREATE TABLE charges (
	id INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	step VARCHAR NOT NULL, 
	cloud VARCHAR NOT NULL, 
	usd_hour DOUBLE, 
	machines INTEGER NOT NULL, 
	started_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "charges" VALUES(1,'dev-f3kv9p','ebb-dev-f3kv9p-6','kubernetes',0.7068,1,1.79859459412600541112e+09,NULL);
CREATE TABLE demands (
	environment VARCHAR NOT NULL, 
	floor INTEGER NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (environment, floor)
);
CREATE TABLE environments (
	id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	slot VARCHAR, 
	state VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	expires_at DOUBLE, 
	public_key TEXT NOT NULL, 
	private_key TEXT NOT NULL, 
	request JSON, 
	holder VARCHAR, 
	epoch INTEGER NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (slot)
);
INSERT INTO "environments" VALUES('dev-f3kv9p','dev','dev','live','dev-f3kv9p',1.79859457571898412701e+09,1.79860179949101352692e+09,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPA3p7DDf9i4lJmDPBEfUL6uxSI26uc8I/ONm7GY7BoH','-----BEGIN ENCRYPTED PRIVATE KEY-----
MIGjMF8GCSqGSIb3DQEFDTBSMDEGCSqGSIb3DQEFDDAkBBCPbj8FNnPnX3oEDZuY
euX4AgIIADAMBggqhkiG9w0CCQUAMB0GCWCGSAFlAwQBKgQQI88TvgN6Qy+y/Q0t
oOEplQRAqcNv/zCaYpRp9+dO4JWoVEpOm0RZU4lJgmfeLmfYLHdJRCPQaACx2Ei8
CZlV83K0FZ1DGd7CfZ7qoXI/lMOQrw==
-----END ENCRYPTED PRIVATE KEY-----
','{"spec": {"name": "dev", "kind": "train", "resources": [{"accelerators": "L4:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "node_selector": {}, "tolerations": [], "image_pull_secret": null, "queue": null, "run_as_user": 1000, "schedule_timeout": "10m", "cloud": "gke", "project": "lab", "location": "us-central1", "zones": [], "disk_size": 50, "autoscale": {"min": 1, "max": 3}, "auto_provisioning": null, "namespace": "research", "network": {"subnet": null, "pod_range": null}, "service_account": null, "reservation": null}], "order": "written", "container": {"image": "localhost:1/python:3", "shm_size": null, "login": null}, "python": null, "run": "nvidia-smi -L", "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": "gs://results/runs", "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "2h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "gke", "machine": "g2-standard-4", "region": "us-central1", "zones": [], "cpus": 4, "memory": 16.0, "gpu": "L4", "gpu_type": "nvidia-l4", "gpu_count": 1, "gpu_attached": false, "spot": false, "usd_hour": 0.7068, "known": true}, "zone": null}, "environment": "dev-f3kv9p", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPA3p7DDf9i4lJmDPBEfUL6uxSI26uc8I/ONm7GY7BoH", "kept": true, "deadline": 1798685206.0, "seed_storage": null, "floor": 0}',NULL,2,1.7985945995549843311e+09);
CREATE TABLE facts (
	owner VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	value JSON, 
	PRIMARY KEY (owner, "key")
);
INSERT INTO "facts" VALUES('installation','id','"i7c06ab84ae9b"');
INSERT INTO "facts" VALUES('run dev-f3kv9p','user','"user"');
INSERT INTO "facts" VALUES('run dev-f3kv9p','warnings','["container.image: this worker could not ask localhost:1 for the image: [Errno 111] Connection refused. The machine will try, so a typo or a wrong password shows only once it bills.", "There is no cloud-side deadline. The Job''s deadline frees its nodes, but the cluster, its NAT and one small node bill until they are deleted. If this worker dies with its watchdog, only `ebbtide reap` or `ebbtide down` ends the bill: keep a reaper running."]');
INSERT INTO "facts" VALUES('scaling dev-f3kv9p','floor',0);
INSERT INTO "facts" VALUES('attempt dev-f3kv9p 1','node/0','{"node": {"id": "549a939f-361e-4bec-8461-315137b2fd17", "name": "ebb-dev-f3kv9p-6-0-btxzv", "rank": 0, "address": "10.244.0.4", "private_address": "10.244.0.4", "user": "ebbtide"}, "rank": 0, "staged": true, "started": true, "report": {"by": "exit", "step": "run", "code": 0, "reason": null, "cause": null, "unflushed": null}, "reported_at": 1798594599.3312058, "saved": true, "fate": "running", "cause": null, "unusable": false, "notes_shown": 0}');
INSERT INTO "facts" VALUES('attempt dev-f3kv9p 1','nodes',1);
INSERT INTO "facts" VALUES('progress dev-f3kv9p 1','command','null');
INSERT INTO "facts" VALUES('progress dev-f3kv9p 1','started','true');
INSERT INTO "facts" VALUES('attempt dev-f3kv9p 1','review/0','{"missing": [], "metrics": null, "unlisted": 0, "over_limit": 0, "warnings": []}');
INSERT INTO "facts" VALUES('attempt dev-f3kv9p 1','succeeded','true');
INSERT INTO "facts" VALUES('run dev-f3kv9p','results','{"missing_outputs": [], "metrics": {}}');
INSERT INTO "facts" VALUES('progress dev-f3kv9p 1','collected','true');
INSERT INTO "facts" VALUES('kept dev-f3kv9p','by','"dev-f3kv9p"');
CREATE TABLE locks (
	name VARCHAR NOT NULL, 
	holder VARCHAR NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE network_users (
	network VARCHAR NOT NULL, 
	environment VARCHAR NOT NULL, 
	PRIMARY KEY (network, environment)
);
CREATE TABLE networks (
	id VARCHAR NOT NULL, 
	cloud VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	joinable BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE reservations (
	"key" VARCHAR NOT NULL, 
	parent VARCHAR NOT NULL, 
	usd DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE runs (
	id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	environment VARCHAR NOT NULL, 
	inherited BOOLEAN NOT NULL, 
	"key" VARCHAR, 
	parent VARCHAR, 
	flow_run VARCHAR, 
	spec JSON NOT NULL, 
	labels JSON NOT NULL, 
	options JSON NOT NULL, 
	grace DOUBLE NOT NULL, 
	phase VARCHAR NOT NULL, 
	cancel_asked BOOLEAN NOT NULL, 
	outcome VARCHAR NOT NULL, 
	fault VARCHAR, 
	reason TEXT, 
	cleanup VARCHAR NOT NULL, 
	standing JSON NOT NULL, 
	outputs TEXT, 
	endpoint TEXT, 
	timings JSON NOT NULL, 
	created_at DOUBLE NOT NULL, 
	first_machine_at DOUBLE, 
	ended_at DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('dev-f3kv9p','dev','train','dev-f3kv9p',0,'f95eef8d-a6fc-49f4-ac48-185d93fc5d6a',NULL,'f95eef8d-a6fc-49f4-ac48-185d93fc5d6a','{"name": "dev", "kind": "train", "resources": [{"accelerators": "L4:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "node_selector": {}, "tolerations": [], "image_pull_secret": null, "queue": null, "run_as_user": 1000, "schedule_timeout": "10m", "cloud": "gke", "project": "lab", "location": "us-central1", "zones": [], "disk_size": 50, "autoscale": {"min": 1, "max": 3}, "auto_provisioning": null, "namespace": "research", "network": {"subnet": null, "pod_range": null}, "service_account": null, "reservation": null}], "order": "written", "container": {"image": "localhost:1/python:3", "shm_size": null, "login": null}, "python": null, "run": "nvidia-smi -L", "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": "gs://results/runs", "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "2h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false, "setup": false, "ad_hoc": false, "title": null, "parameters": null, "width": 1, "hands_over": false, "handed_from": null}',600.0,'settled',0,'succeeded',NULL,NULL,'kept','[]',NULL,NULL,'[["network", 4.12], ["cluster", 3.39], ["node pools", 2.96], ["reach the cluster", 0.0], ["service account", 2.91], ["grants", 2.9], ["job", 3.16], ["start the pods", 0.88], ["connect", 0.86], ["upload", 0.59], ["run", 0.96], ["collect", 0.02]]',1.79859457572300720216e+09,1.79859459680698060991e+09,1.79859459949101352697e+09);
CREATE TABLE scopes (
	cloud VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	PRIMARY KEY (cloud, scope)
);
INSERT INTO "scopes" VALUES('gke','{"project": "lab"}');
INSERT INTO "scopes" VALUES('kubernetes','{"kind": "gke", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "namespace": "research", "project": "lab"}');
INSERT INTO "scopes" VALUES('kubernetes','{"holds": "jobs", "kind": "gke", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "namespace": "research", "project": "lab"}');
CREATE TABLE steps (
	name VARCHAR NOT NULL, 
	environment VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	cloud VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	fields JSON NOT NULL, 
	previous JSON, 
	outputs JSON, 
	superseded BOOLEAN NOT NULL, 
	doubts JSON NOT NULL, 
	begun_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-1','dev-f3kv9p',1,'','gke','gke.network','gke.network','standing','{"project": "lab", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "region": "us-central1"}','null','{"network": "projects/lab/global/networks/ebb-dev-f3kv9p-1", "subnet": "projects/lab/regions/us-central1/subnetworks/ebb-dev-f3kv9p-1", "pod_range": null}',0,'[]',1.79859457672799086572e+09);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-2','dev-f3kv9p',2,'','gke','gke.cluster','gke.cluster','standing','{"project": "lab", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "location": "us-central1", "subnet": {"network": "projects/lab/global/networks/ebb-dev-f3kv9p-1", "subnet": "projects/lab/regions/us-central1/subnetworks/ebb-dev-f3kv9p-1", "pod_range": null}, "limits": {}, "service_account": null, "secure_boot": false}','null','{"kind": "gke", "project": "lab", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "endpoint": "127.0.0.1:37075", "authority": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJRekNCNjZBREFnRUNBaFFDclZhSVJydTZlRnM1clBTQlVvZzlNcldJY2pBS0JnZ3Foa2pPUFFRREFqQVkKTVJZd0ZBWURWUVFEREExemFXMTFiR0YwWldRZ1IwdEZNQjRYRFRJMk1USXlPVEF4TXpZeU0xb1hEVE0yTVRJeQpOekF4TXpZeU0xb3dHREVXTUJRR0ExVUVBd3dOYzJsdGRXeGhkR1ZrSUVkTFJUQlpNQk1HQnlxR1NNNDlBZ0VHCkNDcUdTTTQ5QXdFSEEwSUFCRGV6YWN6eW4wVnhPSnhRZzR4b050ZTlQckpqNmNNaWZHVzd2eHN2UE5IYjJBc1cKSklvSGNwaGJDQTBVbENjSzhTZUN4ZG5mZWk5S3ZrVnllM2I2V1hXakV6QVJNQThHQTFVZEVRUUlNQWFIQkg4QQpBQUV3Q2dZSUtvWkl6ajBFQXdJRFJ3QXdSQUlnTkY2dkZSQTVub2o0bEpldE92QVJNeGZJRnloMTE1MHZHRm8vCmxmdVIwelFDSUcyZi9Ja3o3RzRpRjlNREVDM1hTMGRmV0pnZzk2TUM2dTVQcEdoY3V6b3YKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="}',0,'[]',1.79859458035798525817e+09);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-3','dev-f3kv9p',3,'','gke','gke.job_pools','gke.job_pools','standing','{"project": "lab", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "cluster": {"kind": "gke", "project": "lab", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "endpoint": "127.0.0.1:37075", "authority": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJRekNCNjZBREFnRUNBaFFDclZhSVJydTZlRnM1clBTQlVvZzlNcldJY2pBS0JnZ3Foa2pPUFFRREFqQVkKTVJZd0ZBWURWUVFEREExemFXMTFiR0YwWldRZ1IwdEZNQjRYRFRJMk1USXlPVEF4TXpZeU0xb1hEVE0yTVRJeQpOekF4TXpZeU0xb3dHREVXTUJRR0ExVUVBd3dOYzJsdGRXeGhkR1ZrSUVkTFJUQlpNQk1HQnlxR1NNNDlBZ0VHCkNDcUdTTTQ5QXdFSEEwSUFCRGV6YWN6eW4wVnhPSnhRZzR4b050ZTlQckpqNmNNaWZHVzd2eHN2UE5IYjJBc1cKSklvSGNwaGJDQTBVbENjSzhTZUN4ZG5mZWk5S3ZrVnllM2I2V1hXakV6QVJNQThHQTFVZEVRUUlNQWFIQkg4QQpBQUV3Q2dZSUtvWkl6ajBFQXdJRFJ3QXdSQUlnTkY2dkZSQTVub2o0bEpldE92QVJNeGZJRnloMTE1MHZHRm8vCmxmdVIwelFDSUcyZi9Ja3o3RzRpRjlNREVDM1hTMGRmV0pnZzk2TUM2dTVQcEdoY3V6b3YKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="}, "pool": {"machine_type": "g2-standard-4", "spot": false, "disk_size": 50, "zones": ["us-central1-a", "us-central1-b", "us-central1-c"], "gpu_type": "nvidia-l4", "gpus": 1, "service_account": null, "reservation": null, "secure_boot": false}, "min": 0, "max": 1}','null','{}',0,'[]',1.7985945837959871292e+09);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-4','dev-f3kv9p',4,'','kubernetes','kubernetes.service_account','kubernetes.service_account','standing','{"place": {"cluster": {"kind": "gke", "project": "lab", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "endpoint": "127.0.0.1:37075", "authority": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJRekNCNjZBREFnRUNBaFFDclZhSVJydTZlRnM1clBTQlVvZzlNcldJY2pBS0JnZ3Foa2pPUFFRREFqQVkKTVJZd0ZBWURWUVFEREExemFXMTFiR0YwWldRZ1IwdEZNQjRYRFRJMk1USXlPVEF4TXpZeU0xb1hEVE0yTVRJeQpOekF4TXpZeU0xb3dHREVXTUJRR0ExVUVBd3dOYzJsdGRXeGhkR1ZrSUVkTFJUQlpNQk1HQnlxR1NNNDlBZ0VHCkNDcUdTTTQ5QXdFSEEwSUFCRGV6YWN6eW4wVnhPSnhRZzR4b050ZTlQckpqNmNNaWZHVzd2eHN2UE5IYjJBc1cKSklvSGNwaGJDQTBVbENjSzhTZUN4ZG5mZWk5S3ZrVnllM2I2V1hXakV6QVJNQThHQTFVZEVRUUlNQWFIQkg4QQpBQUV3Q2dZSUtvWkl6ajBFQXdJRFJ3QXdSQUlnTkY2dkZSQTVub2o0bEpldE92QVJNeGZJRnloMTE1MHZHRm8vCmxmdVIwelFDSUcyZi9Ja3o3RzRpRjlNREVDM1hTMGRmV0pnZzk2TUM2dTVQcEdoY3V6b3YKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="}, "namespace": "research", "name": "dev", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}}, "make_namespace": true}','null','{"name": "ebb-dev-f3kv9p-4", "uid": "19a7ab53-ce06-4906-a280-f362ae3d7510"}',0,'[]',1.79859458727498650555e+09);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-5','dev-f3kv9p',5,'','gke','gke.grants','gke.grants','standing','{"project": "lab", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "namespace": "research", "account": "ebb-dev-f3kv9p-4", "reads": [], "writes": ["results"]}','null','{}',0,'[]',1.79859458978899431225e+09);
INSERT INTO "steps" VALUES('ebb-dev-f3kv9p-6','dev-f3kv9p',6,'','kubernetes','kubernetes.job','kubernetes.job','standing','{"place": {"cluster": {"kind": "gke", "project": "lab", "location": "us-central1", "name": "ebb-dev-f3kv9p-2", "endpoint": "127.0.0.1:37075", "authority": "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJRekNCNjZBREFnRUNBaFFDclZhSVJydTZlRnM1clBTQlVvZzlNcldJY2pBS0JnZ3Foa2pPUFFRREFqQVkKTVJZd0ZBWURWUVFEREExemFXMTFiR0YwWldRZ1IwdEZNQjRYRFRJMk1USXlPVEF4TXpZeU0xb1hEVE0yTVRJeQpOekF4TXpZeU0xb3dHREVXTUJRR0ExVUVBd3dOYzJsdGRXeGhkR1ZrSUVkTFJUQlpNQk1HQnlxR1NNNDlBZ0VHCkNDcUdTTTQ5QXdFSEEwSUFCRGV6YWN6eW4wVnhPSnhRZzR4b050ZTlQckpqNmNNaWZHVzd2eHN2UE5IYjJBc1cKSklvSGNwaGJDQTBVbENjSzhTZUN4ZG5mZWk5S3ZrVnllM2I2V1hXakV6QVJNQThHQTFVZEVRUUlNQWFIQkg4QQpBQUV3Q2dZSUtvWkl6ajBFQXdJRFJ3QXdSQUlnTkY2dkZSQTVub2o0bEpldE92QVJNeGZJRnloMTE1MHZHRm8vCmxmdVIwelFDSUcyZi9Ja3o3RzRpRjlNREVDM1hTMGRmV0pnZzk2TUM2dTVQcEdoY3V6b3YKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo="}, "namespace": "research", "name": "dev", "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}}, "count": 1, "shape": {"image": "localhost:1/python:3", "gpus": 1, "gpu_model": null, "cpus": 2.0, "memory": 8.0, "has_own_node": true, "shm_size": null, "user": 1000, "account": "ebb-dev-f3kv9p-4", "pull_secret": null, "logs_in": false, "node_selector": {"cloud.google.com/gke-nodepool": "ebb-dev-f3kv9p-3"}, "tolerations": [], "claims": []}, "birth": {"at": 1798594592.0, "labels": {"ebbtide-installation": "i7c06ab84ae9b", "ebbtide-env": "dev-f3kv9p"}, "grace_seconds": 120, "claim_seconds": 1380}, "queue": null, "ends_at": 1798689676.0, "ttl_seconds": 600}','null','{"name": "ebb-dev-f3kv9p-6", "uid": "3e5bd306-84a4-4437-a5c6-0cee296ff64e"}',0,'[]',1.79859459292400026319e+09);
CREATE INDEX ix_charges_run_id ON charges (run_id);
CREATE INDEX ix_charges_step ON charges (step);
CREATE INDEX ix_environments_state ON environments (state);
CREATE INDEX ix_runs_cleanup ON runs (cleanup);
CREATE INDEX ix_runs_created_at ON runs (created_at);
CREATE INDEX ix_runs_environment ON runs (environment);
CREATE INDEX ix_runs_key ON runs ("key");
CREATE INDEX ix_runs_name ON runs (name);
CREATE INDEX ix_runs_parent ON runs (parent);
CREATE INDEX ix_runs_phase ON runs (phase);
CREATE INDEX ix_steps_environment ON steps (environment);
CREATE INDEX ix_reservations_parent ON reservations (parent);
COMMIT;
