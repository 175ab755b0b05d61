-- A ledger of revision 0002, with a sweep and both kinds of shared network. Never edit it.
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
INSERT INTO "attempts" VALUES('dev-58ftzh',1,'gcp','us-central1-a','e2-standard-2',0,'{"spec": {"name": "dev", "kind": "train", "resources": [{"accelerators": null, "cpus": 2, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "gcp", "project": "lab", "regions": [], "zones": [], "service_account": null, "reservation": null, "flex_start": false, "secure_boot": false}], "order": "written", "container": null, "python": null, "run": null, "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "1h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "gcp", "machine": "e2-standard-2", "region": "us-central1", "zones": [], "cpus": 2, "memory": 8.0, "gpu": null, "gpu_type": null, "gpu_count": 0, "gpu_attached": false, "spot": false, "usd_hour": 0.067, "known": true}, "zone": "us-central1-a"}, "environment": "dev-58ftzh", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "dev-58ftzh"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEQh56qISWvA59kA3byAUzFc8Ip4qVPVtY/C0+VavCeP", "kept": true, "deadline": 1798667703.0, "seed_storage": null, "floor": 0}',1,'exit',NULL,0,1.79857707301198840137e+09,1.79857708796201801303e+09);
INSERT INTO "attempts" VALUES('trial-spwvtx',1,'oci','Uocm:US-ASHBURN-AD-1','VM.GPU.A10.1',0,'{"spec": {"name": "trial", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": null, "reservation": null, "self_terminate": true, "defined_tags": {}}], "order": "written", "container": null, "python": null, "run": "echo \"{\\\"loss\\\":$N}\" > m.json", "setup": null, "envs": {"N": "1"}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": "m.json", "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": 5.0, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "oci", "machine": "VM.GPU.A10.1", "region": "us-ashburn-1", "zones": [], "cpus": 30, "memory": 240.0, "gpu": "A10", "gpu_type": null, "gpu_count": 1, "gpu_attached": false, "spot": false, "usd_hour": 2.0, "known": true}, "zone": "Uocm:US-ASHBURN-AD-1"}, "environment": "trial-spwvtx", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "trial-spwvtx", "ebbtide-expires": "1798678473"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJsEtmSSW2rzgXpsu6lYZgbaqOABBgR672F1IygFC/5b", "kept": false, "deadline": 1798597507.0, "seed_storage": null, "floor": 0}',1,'exit',NULL,0,1.79857707650700068477e+09,1.79857708921499848371e+09);
INSERT INTO "attempts" VALUES('trial-mnn95c',1,'oci','Uocm:US-ASHBURN-AD-1','VM.GPU.A10.1',0,'{"spec": {"name": "trial", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": null, "reservation": null, "self_terminate": true, "defined_tags": {}}], "order": "written", "container": null, "python": null, "run": "echo \"{\\\"loss\\\":$N}\" > m.json", "setup": null, "envs": {"N": "2"}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": "m.json", "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": 5.0, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "oci", "machine": "VM.GPU.A10.1", "region": "us-ashburn-1", "zones": [], "cpus": 30, "memory": 240.0, "gpu": "A10", "gpu_type": null, "gpu_count": 1, "gpu_attached": false, "spot": false, "usd_hour": 2.0, "known": true}, "zone": "Uocm:US-ASHBURN-AD-1"}, "environment": "trial-spwvtx", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "trial-spwvtx", "ebbtide-expires": "1798678473"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJsEtmSSW2rzgXpsu6lYZgbaqOABBgR672F1IygFC/5b", "kept": false, "deadline": 1798597507.0, "seed_storage": null, "floor": 0}',1,'exit',NULL,0,1.79857709065301132203e+09,1.79857709297200894357e+09);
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
INSERT INTO "charges" VALUES(1,'dev-58ftzh','ebb-dev-58ftzh-3','gcp',0.067,1,1.79857708425799465174e+09,NULL);
INSERT INTO "charges" VALUES(2,'trial-spwvtx','ebb-trial-spwvtx-2','oci',2.0,1,1.79857708471600866314e+09,1.79857708924300074577e+09);
INSERT INTO "charges" VALUES(3,'trial-mnn95c','ebb-trial-spwvtx-2','oci',2.0,1,1.79857708924400663376e+09,1.79857709380499577525e+09);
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
INSERT INTO "environments" VALUES('dev-58ftzh','dev','dev','live','dev-58ftzh',1.79857707224900722499e+09,1.79858068794701099393e+09,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEQh56qISWvA59kA3byAUzFc8Ip4qVPVtY/C0+VavCeP','(removed)','{"spec": {"name": "dev", "kind": "train", "resources": [{"accelerators": null, "cpus": 2, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "gcp", "project": "lab", "regions": [], "zones": [], "service_account": null, "reservation": null, "flex_start": false, "secure_boot": false}], "order": "written", "container": null, "python": null, "run": null, "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "1h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "candidate": {"entry": 0, "offer": {"cloud": "gcp", "machine": "e2-standard-2", "region": "us-central1", "zones": [], "cpus": 2, "memory": 8.0, "gpu": null, "gpu_type": null, "gpu_count": 0, "gpu_attached": false, "spot": false, "usd_hour": 0.067, "known": true}, "zone": "us-central1-a"}, "environment": "dev-58ftzh", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "dev-58ftzh"}, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEQh56qISWvA59kA3byAUzFc8Ip4qVPVtY/C0+VavCeP", "kept": true, "deadline": 1798667703.0, "seed_storage": null, "floor": 0}',NULL,2,1.79857708802301144599e+09);
INSERT INTO "environments" VALUES('search-9c4szf','search',NULL,'ended','search-9c4szf',1.79857707268300199511e+09,NULL,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJUyA8xVvvSUVFfcNGG1CYex6qUhfjMKlFA/xEaeDsfb','(removed)','null',NULL,2,1.79857709731698632233e+09);
INSERT INTO "environments" VALUES('trial-spwvtx','trial',NULL,'ended','trial-mnn95c',1.79857707310299587246e+09,NULL,'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJsEtmSSW2rzgXpsu6lYZgbaqOABBgR672F1IygFC/5b','(removed)','null',NULL,3,1.7985770960689947605e+09);
CREATE TABLE facts (
	owner VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	value JSON, 
	PRIMARY KEY (owner, "key")
);
INSERT INTO "facts" VALUES('run dev-58ftzh','user','"user"');
INSERT INTO "facts" VALUES('run search-9c4szf','user','"user"');
INSERT INTO "facts" VALUES('installation','id','"i91b8fd07de23"');
INSERT INTO "facts" VALUES('run trial-spwvtx','user','"user"');
INSERT INTO "facts" VALUES('scaling dev-58ftzh','floor',0);
INSERT INTO "facts" VALUES('attempt dev-58ftzh 1','node/0','{"node": {"id": "1721639447108744440", "name": "ebb-dev-58ftzh-3-0", "rank": 0, "address": "192.0.2.250", "private_address": "127.110.26.80", "user": "ebbtide"}, "rank": 0, "staged": true, "started": true, "report": {"by": "exit", "step": "run", "code": 0, "reason": null, "cause": null, "unflushed": null}, "reported_at": 1798577087.6935618, "saved": true, "fate": "running", "unusable": false, "notes_shown": 0}');
INSERT INTO "facts" VALUES('attempt dev-58ftzh 1','nodes',1);
INSERT INTO "facts" VALUES('environment dev-58ftzh','host_keys/1721639447108744440','["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGBt6KNtYAEI1fsNNgwXsXLPBa/d6XkGX4uNBzjMnFi5"]');
INSERT INTO "facts" VALUES('scaling trial-spwvtx','floor',0);
INSERT INTO "facts" VALUES('attempt trial-spwvtx 1','node/0','{"node": {"id": "ocid1.instance.oc1.us-ashburn-1.b792aaee1a0b27fd96570041513c9f5e59a894c9", "name": "ebb-trial-spwvtx-2-0", "rank": 0, "address": "192.0.2.34", "private_address": "127.114.208.124", "user": "opc"}, "rank": 0, "staged": true, "started": true, "report": {"by": "exit", "step": "run", "code": 0, "reason": null, "cause": null, "unflushed": null}, "reported_at": 1798577088.8647158, "saved": true, "fate": "running", "unusable": false, "notes_shown": 0}');
INSERT INTO "facts" VALUES('attempt trial-spwvtx 1','nodes',1);
INSERT INTO "facts" VALUES('environment trial-spwvtx','host_keys/ocid1.instance.oc1.us-ashburn-1.b792aaee1a0b27fd96570041513c9f5e59a894c9','["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAz6499WF5J2cAz/eS+BNuSTlgERrtaDzHM4DQeXtJNF"]');
INSERT INTO "facts" VALUES('progress dev-58ftzh 1','command','null');
INSERT INTO "facts" VALUES('progress dev-58ftzh 1','started','true');
INSERT INTO "facts" VALUES('attempt dev-58ftzh 1','review/0','{"missing": [], "metrics": null, "unlisted": 0, "over_limit": 0, "warnings": []}');
INSERT INTO "facts" VALUES('attempt dev-58ftzh 1','succeeded','true');
INSERT INTO "facts" VALUES('run dev-58ftzh','results','{"missing_outputs": [], "metrics": {}}');
INSERT INTO "facts" VALUES('progress dev-58ftzh 1','collected','true');
INSERT INTO "facts" VALUES('kept dev-58ftzh','by','"dev-58ftzh"');
INSERT INTO "facts" VALUES('progress trial-spwvtx 1','command','null');
INSERT INTO "facts" VALUES('progress trial-spwvtx 1','started','true');
INSERT INTO "facts" VALUES('attempt trial-spwvtx 1','review/0','{"missing": [], "metrics": {"loss": 1}, "unlisted": 0, "over_limit": 0, "warnings": []}');
INSERT INTO "facts" VALUES('attempt trial-spwvtx 1','outputs_transfer/0','{"a83627bfb4274273868e7f1ba2202a5e": "efa2f11912dda0e3"}');
INSERT INTO "facts" VALUES('attempt trial-spwvtx 1','succeeded','true');
INSERT INTO "facts" VALUES('run trial-spwvtx','results','{"missing_outputs": [], "metrics": {"loss": 1}}');
INSERT INTO "facts" VALUES('progress trial-spwvtx 1','collected','true');
INSERT INTO "facts" VALUES('run trial-mnn95c','user','"user"');
INSERT INTO "facts" VALUES('attempt trial-mnn95c 1','node/0','{"node": {"id": "ocid1.instance.oc1.us-ashburn-1.b792aaee1a0b27fd96570041513c9f5e59a894c9", "name": "ebb-trial-spwvtx-2-0", "rank": 0, "address": "192.0.2.34", "private_address": "127.114.208.124", "user": "opc"}, "rank": 0, "staged": true, "started": true, "report": {"by": "exit", "step": "run", "code": 0, "reason": null, "cause": null, "unflushed": null}, "reported_at": 1798577092.6539812, "saved": true, "fate": "running", "unusable": false, "notes_shown": 0}');
INSERT INTO "facts" VALUES('attempt trial-mnn95c 1','nodes',1);
INSERT INTO "facts" VALUES('progress trial-mnn95c 1','command','null');
INSERT INTO "facts" VALUES('progress trial-mnn95c 1','started','true');
INSERT INTO "facts" VALUES('attempt trial-mnn95c 1','review/0','{"missing": [], "metrics": {"loss": 2}, "unlisted": 0, "over_limit": 0, "warnings": []}');
INSERT INTO "facts" VALUES('attempt trial-mnn95c 1','outputs_transfer/0','{"a83627bfb4274273868e7f1ba2202a5e": "d7ca7fb8584290fa"}');
INSERT INTO "facts" VALUES('attempt trial-mnn95c 1','succeeded','true');
INSERT INTO "facts" VALUES('run trial-mnn95c','results','{"missing_outputs": [], "metrics": {"loss": 2}}');
INSERT INTO "facts" VALUES('progress trial-mnn95c 1','collected','true');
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
INSERT INTO "network_users" VALUES('network-tzh6g6','dev-58ftzh');
CREATE TABLE networks (
	id VARCHAR NOT NULL, 
	cloud VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	joinable BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "networks" VALUES('network-tzh6g6','gcp','{"project": "lab"}',1);
INSERT INTO "networks" VALUES('network-hpmr54','oci','{"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1"}',0);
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
INSERT INTO "runs" VALUES('dev-58ftzh','dev','train','dev-58ftzh',0,'fc5df682-2083-4f13-b08d-e4eefcba36a2',NULL,'fc5df682-2083-4f13-b08d-e4eefcba36a2','{"name": "dev", "kind": "train", "resources": [{"accelerators": null, "cpus": 2, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "gcp", "project": "lab", "regions": [], "zones": [], "service_account": null, "reservation": null, "flex_start": false, "secure_boot": false}], "order": "written", "container": null, "python": null, "run": null, "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": null, "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "never", "keep_for": "1h", "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false, "setup": false, "ad_hoc": false, "title": null, "parameters": null, "width": 1, "hands_over": false, "handed_from": null}',600.0,'settled',0,'succeeded',NULL,NULL,'kept','[]',NULL,NULL,'[["network", 5.69], ["firewall", 2.64], ["disks", 1.83], ["machine", 2.01], ["connect", 0.67], ["upload", 0.43], ["run", 1.03], ["collect", 0.01]]',1.79857707225299024581e+09,1.79857708551998734473e+09,1.79857708794701099397e+09);
INSERT INTO "runs" VALUES('search-9c4szf','search','sweep','search-9c4szf',0,'fa29cc15-68d4-46b0-80e4-99b13a4dfb6b',NULL,'fa29cc15-68d4-46b0-80e4-99b13a4dfb6b','{"name": "search", "kind": "sweep", "matrix": {"envs.N": ["1", "2"]}, "max_parallel": 1, "max_cost": 5.0, "max_duration": "forever", "best": {"metric": "loss", "goal": "min"}, "spec": {"name": "trial", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": null, "reservation": null, "self_terminate": true, "defined_tags": {}}], "order": "written", "container": null, "python": null, "run": "echo \"{\\\"loss\\\":$N}\" > m.json", "setup": null, "envs": {}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": "m.json", "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": null, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}, "folder": "/home/user/project", "labels": {}, "schedule": null, "triggers": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false, "setup": false, "ad_hoc": false, "title": null, "parameters": null, "width": 1, "hands_over": false, "handed_from": null}',600.0,'settled',0,'succeeded',NULL,NULL,'clean','[]',NULL,NULL,'[["teardown", 0.82]]',1.79857707269700312609e+09,NULL,1.79857709643398976321e+09);
INSERT INTO "runs" VALUES('trial-spwvtx','trial','train','trial-spwvtx',0,'search-9c4szf/trial-1','search-9c4szf','947bc534-eeb2-4b22-9a8f-764519806689','{"name": "trial", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": null, "reservation": null, "self_terminate": true, "defined_tags": {}}], "order": "written", "container": null, "python": null, "run": "echo \"{\\\"loss\\\":$N}\" > m.json", "setup": null, "envs": {"N": "1"}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": "m.json", "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": 5.0, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false, "setup": false, "ad_hoc": false, "title": "N=1", "parameters": {"envs.N": "1"}, "width": 1, "hands_over": true, "handed_from": null}',600.0,'settled',0,'succeeded',NULL,NULL,'clean','[]','/home/user/ebbtide/simulated/storage/trial-spwvtx/outputs',NULL,'[["network", 5.07], ["firewall", 2.08], ["instance", 1.93], ["connect", 1.61], ["upload", 0.43], ["run", 1.06], ["collect", 0.01]]',1.79857707310400152201e+09,1.79857708588799977298e+09,1.79857708921000957486e+09);
INSERT INTO "runs" VALUES('trial-mnn95c','trial','train','trial-spwvtx',0,'search-9c4szf/trial-2','search-9c4szf','3e761cc7-4577-4982-bcfd-1737af515975','{"name": "trial", "kind": "train", "resources": [{"accelerators": "A10:1", "cpus": null, "memory": null, "instance_type": null, "use_spot": false, "price_per_hour": null, "disk_size": 256, "vm_image": null, "startup_script": null, "network": {"subnet": null, "private": false, "ssh_from": [], "via": null}, "cloud": "oci", "compartment": "ocid1.compartment.oc1..lab", "profile": null, "regions": [], "zones": [], "ssh_user": "opc", "autoscale": null, "reservation": null, "self_terminate": true, "defined_tags": {}}], "order": "written", "container": null, "python": null, "run": "echo \"{\\\"loss\\\":$N}\" > m.json", "setup": null, "envs": {"N": "2"}, "env_file": null, "required_envs": [], "compat": null, "secrets": {}, "workdir": "/home/user/project", "inputs": {}, "mounts": {}, "links": {}, "outputs": [], "metrics": "m.json", "checkpoints": null, "checkpoint_every": "1m", "storage": null, "s3": null, "num_nodes": 1, "finish_when": "all", "ports": [], "max_duration": "24h", "max_cost": 5.0, "idle_timeout": null, "stop_timeout": "30s", "max_recoveries": 5, "wait_for_capacity": null, "grace": "10m", "teardown": "always", "keep_for": null, "labels": {}, "max_upload": "1GB", "max_upload_files": 100000, "schedule": null, "triggers": [], "scale_on": []}','{}','{"allow_replace": false, "from_run": null, "rollback": false, "setup": false, "ad_hoc": false, "title": "N=2", "parameters": {"envs.N": "2"}, "width": 1, "hands_over": true, "handed_from": "trial-spwvtx"}',600.0,'settled',0,'succeeded',NULL,NULL,'clean','[]','/home/user/ebbtide/simulated/storage/trial-mnn95c/outputs',NULL,'[["network", 0.03], ["connect", 0.85], ["upload", 0.3], ["run", 0.83], ["collect", 0.01], ["teardown", 3.02]]',1.79857708923700594901e+09,1.79857709080098867411e+09,1.79857709295398449905e+09);
CREATE TABLE scopes (
	cloud VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	PRIMARY KEY (cloud, scope)
);
INSERT INTO "scopes" VALUES('gcp','{"project": "lab"}');
INSERT INTO "scopes" VALUES('oci','{"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1"}');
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
INSERT INTO "steps" VALUES('ebb-network-tzh6g6-1','network-tzh6g6',1,'','gcp','gcp.shared_network','gcp.shared_network','standing','{"project": "lab", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "network-tzh6g6"}, "regions": [{"name": "us-central1", "has_nat": false}]}','null','{"network": "projects/lab/global/networks/ebb-network-tzh6g6-1", "subnets": {"us-central1": "projects/lab/regions/us-central1/subnetworks/ebb-network-tzh6g6-1-us-central1"}}',0,'[]',1.79857707416301822664e+09);
INSERT INTO "steps" VALUES('ebb-network-hpmr54-1','network-hpmr54',1,'','oci','oci.shared_network','oci.shared_network','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "network-hpmr54"}, "defined_tags": {}, "subnets": ["public"]}','null','{"vcn": "ocid1.vcn.oc1.us-ashburn-1.1eb8a3c876e60a777a51f2993ee79ed4a6fe4174", "subnets": {"public": "ocid1.subnet.oc1.us-ashburn-1.b85a53f4e72cf34f4291ab33c0b13e6517c707c4"}}',0,'[]',1.79857707849898338313e+09);
INSERT INTO "steps" VALUES('ebb-dev-58ftzh-1','dev-58ftzh',1,'','gcp','gcp.network','gcp.network','standing','{"project": "lab", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "dev-58ftzh"}, "region": "us-central1", "ssh_from": ["203.0.113.7/32"], "private": false, "between_nodes": false, "own": {"subnet": "projects/lab/regions/us-central1/subnetworks/ebb-network-tzh6g6-1-us-central1", "network": "projects/lab/global/networks/ebb-network-tzh6g6-1"}}','null','{"subnet": "projects/lab/regions/us-central1/subnetworks/ebb-network-tzh6g6-1-us-central1", "tag": "ebb-dev-58ftzh-1"}',0,'[]',1.79857707894299626355e+09);
INSERT INTO "steps" VALUES('ebb-dev-58ftzh-2','dev-58ftzh',2,'','gcp','gcp.disks','gcp.disks','standing','{"project": "lab", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "dev-58ftzh"}, "zone": "us-central1-a", "count": 1, "image": "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580", "size": 256, "type": "pd-balanced"}','null','{"disks": ["projects/lab/zones/us-central1-a/disks/ebb-dev-58ftzh-2-0"]}',0,'[]',1798577081.622);
INSERT INTO "steps" VALUES('ebb-trial-spwvtx-1','trial-spwvtx',1,'trial-mnn95c','oci','oci.network','oci.network','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "trial-spwvtx", "ebbtide-expires": "1798678473"}, "defined_tags": {}, "subnet": {"id": "ocid1.subnet.oc1.us-ashburn-1.b85a53f4e72cf34f4291ab33c0b13e6517c707c4", "vcn": "ocid1.vcn.oc1.us-ashburn-1.1eb8a3c876e60a777a51f2993ee79ed4a6fe4174"}, "private": false, "pooled": false, "ssh_from": ["203.0.113.7/32"]}','null','{"subnet": "ocid1.subnet.oc1.us-ashburn-1.b85a53f4e72cf34f4291ab33c0b13e6517c707c4", "security_groups": ["ocid1.networksecuritygroup.oc1.us-ashburn-1.819b9394a45f4359025e1ae3808b4a1ce0c39ca1"]}',0,'[]',1.79857708196301603314e+09);
INSERT INTO "steps" VALUES('ebb-dev-58ftzh-3','dev-58ftzh',3,'','gcp','gcp.machines','gcp.machines','standing','{"project": "lab", "labels": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "dev-58ftzh"}, "zone": "us-central1-a", "count": 1, "machine_type": "e2-standard-2", "gpus": 0, "has_gpus": false, "attached_gpu": null, "spot": false, "boot": {"disks": ["projects/lab/zones/us-central1-a/disks/ebb-dev-58ftzh-2-0"]}, "subnet": "projects/lab/regions/us-central1/subnetworks/ebb-network-tzh6g6-1-us-central1", "tag": "ebb-dev-58ftzh-1", "private": false, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEQh56qISWvA59kA3byAUzFc8Ip4qVPVtY/C0+VavCeP", "service_account": null, "startup_script": null, "delete_at": null, "stop_after": 94230, "preemption_notice": 0, "startup_revision": 1, "os_login": false, "secure_boot": false, "flex_start": false, "reservation": null, "deletes_itself": false}','null','{"names": ["ebb-dev-58ftzh-3-0"]}',0,'[]',1.79857708345498132707e+09);
INSERT INTO "steps" VALUES('ebb-trial-spwvtx-2','trial-spwvtx',2,'trial-mnn95c','oci','oci.instances','oci.instances','gone','{"place": {"compartment": "ocid1.compartment.oc1..lab", "region": "us-ashburn-1", "profile": null}, "tags": {"ebbtide-installation": "i91b8fd07de23", "ebbtide-env": "trial-spwvtx", "ebbtide-expires": "1798678473"}, "defined_tags": {}, "domain": "Uocm:US-ASHBURN-AD-1", "attachment": {"subnet": "ocid1.subnet.oc1.us-ashburn-1.b85a53f4e72cf34f4291ab33c0b13e6517c707c4", "security_groups": ["ocid1.networksecuritygroup.oc1.us-ashburn-1.819b9394a45f4359025e1ae3808b4a1ce0c39ca1"]}, "machine": {"shape": "VM.GPU.A10.1", "ocpus": null, "memory": null, "disk_size": 256, "image": "ocid1.image.oc1.us-ashburn-1.platform905dc94791a37afaf9219a71", "asked_image": null, "preemptible": false, "public_ip": true, "public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJsEtmSSW2rzgXpsu6lYZgbaqOABBgR672F1IygFC/5b", "peers": null, "startup_script": null, "reservation": null, "deadline": 1798597507}, "lives": [0]}','null','{"ids": ["ocid1.instance.oc1.us-ashburn-1.b792aaee1a0b27fd96570041513c9f5e59a894c9"]}',0,'[]',1.79857708397101163869e+09);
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
