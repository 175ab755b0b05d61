-- A ledger of revision 0001, from simulated runs on each cloud. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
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
INSERT INTO "attempts" VALUES('job-zbwk3f',1,'oci','Uocm:US-ASHBURN-AD-1','VM.GPU.A10.1',0,'{"spec": {"name": "job", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": []}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": {"min": 1, "max": 3, "initial": null, "metric": "cpu", "query": null, "namespace": null, "scale_out_above": 75, "scale_in_below": 25, "step": 1, "cooldown": "5m"}}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {"team": "vision"}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "oci", "machine": "VM.GPU.A10.1", "region": "us-ashburn-1", "zones": [], "cpus": 30, "memory": 240.0, "gpu": "A10", "gpu_type": null, "gpu_count": 1, "gpu_attached": false, "spot": false, "usd_hour": 2.0, "known": true}, "zone": "Uocm:US-ASHBURN-AD-1"}, "environment": "job-zbwk3f", "labels": {"team": "vision", "ebbtide-installation": "ic405c32182ad", "ebbtide-env": "job-zbwk3f", "ebbtide-expires": "1798272939"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAptVUHlKErkMxr26uVBJgV5Dn58gE3qLyZZpU/hkSTx", "kept": false, "deadline": 1798269371.0, "seed_storage": null, "floor": 1}',1,'exit',NULL,0,1.7981787408339991569e+09,1.79817878518998479839e+09);
INSERT INTO "attempts" VALUES('job-v8zs75',1,'databricks','workspace','i3.xlarge',0,'{"spec": {"name": "job", "kind": "train", "resources": [{"cloud": "databricks", "profile": null, "instance_type": "i3.xlarge", "runtime": null, "use_spot": false, "autoscale": {"min": 1, "max": 1}, "pool": {"min_idle": 0, "max_capacity": null, "idle_timeout": "10m"}, "volume": {"name": "main.default.ebbtide", "location": null}, "spark_conf": {}, "policy": null, "autotermination": "30m", "elastic_disk": true, "local_ssds": null, "disk_size": null, "price_per_hour": 0.5}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {"team": "vision"}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "databricks", "machine": "i3.xlarge", "region": "workspace", "zones": [], "cpus": null, "memory": null, "gpu": null, "gpu_type": null, "gpu_count": 0, "gpu_attached": false, "spot": false, "usd_hour": 0.5, "known": false}, "zone": null}, "environment": "job-v8zs75", "labels": {"team": "vision", "ebbtide-installation": "i6ad58a890492", "ebbtide-env": "job-v8zs75", "ebbtide-expires": "1798273038"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBMwtEWlPTVoXkNb1lzFqQx20bzVJCSjr6ITDVvgXb0O", "kept": false, "deadline": 1798269469.0, "seed_storage": null, "floor": 1}',1,'exit',NULL,0,1.798178838861992836e+09,1.7981789116739897728e+09);
INSERT INTO "attempts" VALUES('job-76hhqj',1,'gcp','us-central1-a','n1-standard-4',1,'{"spec": {"name": "job", "kind": "train", "resources": [{"accelerators": "V100:2", "cpus": null, "memory": null, "instance_type": null, "use_spot": true, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": "echo \"$(id)\" ''and'' `more`", "network": {"subnet": null, "private": true, "ssh_from": ["10.0.0.0/8"]}, "cloud": "gcp", "project": "lab", "regions": [], "zones": [], "service_account": null}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {"data": "gs://corpus/text"}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": "gs://results/runs", "s3": null, "num_nodes": 2, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "gcp", "machine": "n1-standard-4", "region": "us-central1", "zones": [], "cpus": 4, "memory": 15.0, "gpu": "V100", "gpu_type": "nvidia-tesla-v100", "gpu_count": 2, "gpu_attached": true, "spot": true, "usd_hour": 2.244, "known": true}, "zone": "us-central1-a"}, "environment": "job-76hhqj", "labels": {"ebbtide-installation": "id492f4924ffd", "ebbtide-env": "job-76hhqj", "ebbtide-expires": "1798274266"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEMa0hiQSj0Ry5oN3Kt+CR2RYqmJZpwSf9p1vu4xJMHb", "kept": false, "deadline": 1798270701.0, "seed_storage": null, "floor": 0}',1,'cancel','It was cancelled.',NULL,1.79818007011699223518e+09,1.79818011240000581738e+09);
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
INSERT INTO "charges" VALUES(1,'job-zbwk3f','ebb-job-zbwk3f-3','oci',2.0,1,1.79817875063298034665e+09,1.79817881588698172566e+09);
INSERT INTO "charges" VALUES(2,'job-v8zs75','ebb-job-v8zs75-2','databricks',0.5,2,1.79817886796000456816e+09,1.79817895357000088691e+09);
INSERT INTO "charges" VALUES(3,'job-76hhqj','ebb-job-76hhqj-3','gcp',2.244,2,1.79818009588100457193e+09,1.79818011643901014325e+09);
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
INSERT INTO "environments" VALUES('job-zbwk3f','job',NULL,'ended','job-zbwk3f',1.79817873950401258464e+09,NULL,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAptVUHlKErkMxr26uVBJgV5Dn58gE3qLyZZpU/hkSTx','(removed)','null',NULL,5,1.79817881996798968309e+09);
INSERT INTO "environments" VALUES('job-v8zs75','job',NULL,'ended','job-v8zs75',1.79817883818100690846e+09,NULL,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBMwtEWlPTVoXkNb1lzFqQx20bzVJCSjr6ITDVvgXb0O','(removed)','null',NULL,5,1798178955.87198);
INSERT INTO "environments" VALUES('job-76hhqj','job',NULL,'ended','job-76hhqj',1.79818006652900123595e+09,NULL,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEMa0hiQSj0Ry5oN3Kt+CR2RYqmJZpwSf9p1vu4xJMHb','(removed)','null',NULL,2,1.79818012237400102612e+09);
CREATE TABLE facts (
	owner VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	value JSON, 
	PRIMARY KEY (owner, "key")
);
INSERT INTO "facts" VALUES('installation','id','"ic405c32182ad"');
INSERT INTO "facts" VALUES('installation','reaped_at',1.79817881627201294901e+09);
CREATE TABLE locks (
	name VARCHAR NOT NULL, 
	holder VARCHAR NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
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
INSERT INTO "runs" VALUES('job-zbwk3f','job','train','job-zbwk3f',0,'8913af11-639e-497b-99ac-82ab0eb27b9a',NULL,'ed4d9feb-f976-46f0-94d0-46e4910f8dc5','{"name": "job", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": []}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": {"min": 1, "max": 3, "initial": null, "metric": "cpu", "query": null, "namespace": null, "scale_out_above": 75, "scale_in_below": 25, "step": 1, "cooldown": "5m"}}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {"team": "vision"}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{"team": "vision"}','{"allow_replace": false, "from_run": null, "rollback": false}',600.0,'settled',0,'succeeded',NULL,NULL,'clean','[]','/home/user/home/simulated/storage/job-zbwk3f/outputs',NULL,'[["network", 7.0], ["instance config", 1.87], ["pool", 4.99], ["autoscaler", 3.14], ["connect", 1.07], ["upload", 0.29], ["connect", 0.08], ["upload", 0.06], ["run", 4.06], ["collect", 0.08], ["teardown", 22.51], ["teardown", 11.8]]',1.79817873951998496049e+09,1.79817875799101734163e+09,1.79817878516998887064e+09);
INSERT INTO "runs" VALUES('job-v8zs75','job','train','job-v8zs75',0,'bcf07bac-3abe-44b7-92b4-d27122e0da0c',NULL,'19a34bb1-601f-49e0-9fc2-9de8f9e67723','{"name": "job", "kind": "train", "resources": [{"cloud": "databricks", "profile": null, "instance_type": "i3.xlarge", "runtime": null, "use_spot": false, "autoscale": {"min": 1, "max": 1}, "pool": {"min_idle": 0, "max_capacity": null, "idle_timeout": "10m"}, "volume": {"name": "main.default.ebbtide", "location": null}, "spark_conf": {}, "policy": null, "autotermination": "30m", "elastic_disk": true, "local_ssds": null, "disk_size": null, "price_per_hour": 0.5}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {"team": "vision"}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{"team": "vision"}','{"allow_replace": false, "from_run": null, "rollback": false}',600.0,'settled',0,'succeeded',NULL,NULL,'clean','[]','/home/user/home/simulated/storage/job-v8zs75/outputs',NULL,'[["pool", 19.13], ["cluster", 5.03], ["volume", 4.75], ["start the cluster", 0.08], ["connect", 0.06], ["upload", 0.18], ["connect", 0.08], ["upload", 0.04], ["run", 0.24], ["collect", 0.46], ["teardown", 31.95], ["teardown", 11.4]]',1.79817883818800735478e+09,1.79817887580200576778e+09,1.79817891164900517464e+09);
INSERT INTO "runs" VALUES('job-76hhqj','job','train','job-76hhqj',0,'fba48fd2-c42e-4d6f-81e6-d34c9ae5739f',NULL,'fba48fd2-c42e-4d6f-81e6-d34c9ae5739f','{"name": "job", "kind": "train", "resources": [{"accelerators": "V100:2", "cpus": null, "memory": null, "instance_type": null, "use_spot": true, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": "echo \"$(id)\" ''and'' `more`", "network": {"subnet": null, "private": true, "ssh_from": ["10.0.0.0/8"]}, "cloud": "gcp", "project": "lab", "regions": [], "zones": [], "service_account": null}], "run": "python job.py", "setup": null, "envs": {}, "secrets": {}, "workdir": "/home/user/project", "inputs": {"data": "gs://corpus/text"}, "outputs": ["results"], "checkpoints": null, "checkpoint_every": "1m", "storage": "gs://results/runs", "s3": null, "num_nodes": 2, "finish_when": "all", "max_duration": "24h", "max_cost": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false}',600.0,'settled',1,'cancelled',NULL,'It was cancelled.','clean','[]','gs://results/runs/job-76hhqj/outputs',NULL,'[["network", 17.29], ["identity", 6.37], ["machines", 5.91], ["connect", 1.19], ["upload", 0.61], ["run", 7.23], ["stop the job", 2.3], ["collect", 0.1], ["teardown", 9.8]]',1.79818006653801345821e+09,1.79818009982699012752e+09,1.79818011234999608994e+09);
CREATE TABLE scopes (
	cloud VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	PRIMARY KEY (cloud, scope)
);
INSERT INTO "scopes" VALUES('oci','{"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1"}');
INSERT INTO "scopes" VALUES('databricks','{}');
INSERT INTO "scopes" VALUES('gcp','{"project": "lab"}');
INSERT INTO "scopes" VALUES('gcp','{"project": "lab", "service": "iam"}');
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
INSERT INTO "steps" VALUES('ebb-job-zbwk3f-1','job-zbwk3f',1,'job-zbwk3f','oci','oci.network','oci.network','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"team": "vision", "ebbtide-installation": "ic405c32182ad", "ebbtide-env": "job-zbwk3f", "ebbtide-expires": "1798272939"}, "subnet": null, "private": false, "pooled": true, "ssh_from": ["203.0.113.7/32"]}','null','{"subnet": "ocid1.subnet.oc1.us-ashburn-1.059aaac541980cc76a4124d04a4c2e977e40d586", "security_groups": []}',0,'[]',1.79817874174700975415e+09);
INSERT INTO "steps" VALUES('ebb-job-zbwk3f-2','job-zbwk3f',2,'job-zbwk3f','oci','oci.instance_config','oci.instance_config','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"team": "vision", "ebbtide-installation": "ic405c32182ad", "ebbtide-env": "job-zbwk3f", "ebbtide-expires": "1798272939"}, "attachment": {"subnet": "ocid1.subnet.oc1.us-ashburn-1.059aaac541980cc76a4124d04a4c2e977e40d586", "security_groups": []}, "machine": {"shape": "VM.GPU.A10.1", "ocpus": null, "memory": null, "disk_size": 256, "image": "ocid1.image.oc1.us-ashburn-1.platform905dc94791a37afaf9219a71", "asked_image": null, "preemptible": false, "public_ip": true, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAptVUHlKErkMxr26uVBJgV5Dn58gE3qLyZZpU/hkSTx", "peers": "10.77.0.0/20", "startup_script": null}}','null','{"id": "ocid1.instanceconfiguration.oc1.us-ashburn-1.903af242367a6b4d43c253235661f724e4e08801"}',0,'[]',1.79817874796701216702e+09);
INSERT INTO "steps" VALUES('ebb-job-zbwk3f-3','job-zbwk3f',3,'job-zbwk3f','oci','oci.pool','oci.pool','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"team": "vision", "ebbtide-installation": "ic405c32182ad", "ebbtide-env": "job-zbwk3f", "ebbtide-expires": "1798272939"}, "domain": "Uocm:US-ASHBURN-AD-1", "subnet": "ocid1.subnet.oc1.us-ashburn-1.059aaac541980cc76a4124d04a4c2e977e40d586", "configuration": "ocid1.instanceconfiguration.oc1.us-ashburn-1.903af242367a6b4d43c253235661f724e4e08801", "size": 1, "member_size": ["VM.GPU.A10.1", null, null]}','null','{"id": "ocid1.instancepool.oc1.us-ashburn-1.ea5e10b3a237a51f4945499432c89f3734fba9ea"}',0,'[]',1.79817875309999585147e+09);
INSERT INTO "steps" VALUES('ebb-job-zbwk3f-4','job-zbwk3f',4,'job-zbwk3f','oci','oci.autoscaler','oci.autoscaler','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"team": "vision", "ebbtide-installation": "ic405c32182ad", "ebbtide-env": "job-zbwk3f", "ebbtide-expires": "1798272939"}, "pool": "ocid1.instancepool.oc1.us-ashburn-1.ea5e10b3a237a51f4945499432c89f3734fba9ea", "policy": {"min": 1, "max": 3, "metric": "cpu", "query": null, "namespace": null, "scale_out_above": 75, "scale_in_below": 25, "step": 1}, "cooldown": 300}','null','{"id": "ocid1.autoscalingconfiguration.oc1.us-ashburn-1.6e273716e3ee949ffc938e238d0c42a0d61d6728"}',0,'[]',1.79817875486800074578e+09);
INSERT INTO "steps" VALUES('ebb-job-v8zs75-1','job-v8zs75',1,'job-v8zs75','databricks','databricks.pool','databricks.pool','gone','{"workspace": {"profile": null, "host": null}, "platform": "aws", "node_type": "i3.xlarge", "spot": false, "min_idle": 0, "max_capacity": null, "idle_minutes": 10, "elastic_disk": true, "disk_size": null, "local_ssds": null, "labels": {"team": "vision", "ebbtide-installation": "i6ad58a890492", "ebbtide-env": "job-v8zs75", "ebbtide-expires": "1798273038"}}','null','{"pool_id": "1225-060741-pool-cde4c705", "driver_pool_id": "1225-060741-pool-cde4c705"}',0,'[]',1.79817886168701505664e+09);
INSERT INTO "steps" VALUES('ebb-job-v8zs75-2','job-v8zs75',2,'job-v8zs75','databricks','databricks.cluster','databricks.cluster','gone','{"workspace": {"profile": null, "host": null}, "pool_id": "1225-060741-pool-cde4c705", "driver_pool_id": "1225-060741-pool-cde4c705", "runtime": "18.x-cpu-ml-scala2.13", "user": "rehearsal@example.com", "min_workers": 1, "max_workers": 1, "autotermination_minutes": 30, "spark_conf": {}, "policy": null}','null','{"cluster_id": "1225-060750-dcb99532"}',0,'[]',1.79817886590799379349e+09);
INSERT INTO "steps" VALUES('ebb-job-v8zs75-3','job-v8zs75',3,'job-v8zs75','databricks','databricks.volume','databricks.volume','gone','{"workspace": {"profile": null, "host": null}, "volume": "main.default.ebbtide", "location": null, "user": "rehearsal@example.com"}','null','{"path": "/Volumes/main/default/ebbtide", "staging": "/Volumes/main/default/ebbtide/_ebb-job-v8zs75-3", "notebooks": "/Users/rehearsal@example.com/ebb-job-v8zs75-3"}',0,'[]',1.79817887092100238801e+09);
INSERT INTO "steps" VALUES('ebb-job-76hhqj-1','job-76hhqj',1,'job-76hhqj','gcp','gcp.network','gcp.network','gone','{"project": "lab", "labels": {"ebbtide-installation": "id492f4924ffd", "ebbtide-env": "job-76hhqj", "ebbtide-expires": "1798274266"}, "region": "us-central1", "ssh_from": ["10.0.0.0/8"], "private": true, "between_nodes": true, "own": null}','null','{"subnet": "projects/lab/regions/us-central1/subnetworks/ebb-job-76hhqj-1", "tag": "ebb-job-76hhqj-1"}',0,'[]',1.79818007221000051502e+09);
INSERT INTO "steps" VALUES('ebb-job-76hhqj-2','job-76hhqj',2,'job-76hhqj','gcp','gcp.identity','gcp.identity','gone','{"project": "lab", "labels": {"ebbtide-installation": "id492f4924ffd", "ebbtide-env": "job-76hhqj", "ebbtide-expires": "1798274266"}, "reads": ["corpus"], "writes": ["results"]}','null','{"email": "ebb-job-76hhqj-2@lab.iam.gserviceaccount.com"}',0,'[]',1.7981800875949904919e+09);
INSERT INTO "steps" VALUES('ebb-job-76hhqj-3','job-76hhqj',3,'job-76hhqj','gcp','gcp.machines','gcp.machines','gone','{"project": "lab", "labels": {"ebbtide-installation": "id492f4924ffd", "ebbtide-env": "job-76hhqj", "ebbtide-expires": "1798274266"}, "zone": "us-central1-a", "count": 2, "machine_type": "n1-standard-4", "gpus": 2, "has_gpus": true, "attached_gpu": "nvidia-tesla-v100", "spot": true, "boot": {"image": "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580", "size": 256, "type": "pd-balanced"}, "subnet": "projects/lab/regions/us-central1/subnetworks/ebb-job-76hhqj-1", "tag": "ebb-job-76hhqj-1", "private": true, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEMa0hiQSj0Ry5oN3Kt+CR2RYqmJZpwSf9p1vu4xJMHb", "service_account": "ebb-job-76hhqj-2@lab.iam.gserviceaccount.com", "startup_script": "echo \"$(id)\" ''and'' `more`", "delete_at": 1798270701.0, "stop_after": null}','null','{"names": ["ebb-job-76hhqj-3-0", "ebb-job-76hhqj-3-1"]}',0,'[]',1.79818009396598792073e+09);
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
COMMIT;
