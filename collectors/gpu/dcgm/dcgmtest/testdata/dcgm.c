// A stand-in for libdcgm.so.4 and its host engine. dcgmtest.go says what the keys of its state mean.
#include <sys/time.h>

#include "dcgm_agent.h"
#include "standin.h"

enum { COMPUTE_PIDS = 221, MAX_GROUPS = 64, MAX_MEMBERS = 512, MAX_GPUS = 16 };

// What a connection owns. Watches are by GPU, and those of its links count as its own.
static struct group { int count; dcgmGroupEntityPair_t members[MAX_MEMBERS]; } groups[MAX_GROUPS];
static struct field_group { int count; unsigned short ids[DCGM_MAX_FIELD_IDS_PER_FIELD_GROUP]; char name[DCGM_MAX_STR_LENGTH]; } field_groups[DCGM_MAX_NUM_FIELD_GROUPS];
static struct watch { long long since, every; } watches[MAX_GPUS][DCGM_FI_MAX_FIELDS];
static int group_count, connected;
static unsigned long long restarts;

static long long now(void) {
	struct timeval time;
	gettimeofday(&time, NULL);
	return time.tv_sec * 1000000LL + time.tv_usec;
}

#define ENTER() do { \
		hang_while("hung"); \
		if (!connected || number("stopped") || number("restarts") != restarts) return DCGM_ST_CONNECTION_NOT_VALID; \
	} while (0)

const char *errorString(dcgmReturn_t result) {
	return result == DCGM_ST_CONNECTION_NOT_VALID ? "Host engine connection invalid/disconnected" : "Some error";
}

dcgmReturn_t dcgmInit(void) { return DCGM_ST_OK; }

dcgmReturn_t dcgmShutdown(void) {
	record("shutdown");
	return DCGM_ST_OK;
}

static dcgmReturn_t begin(dcgmHandle_t *handle) {
	hang_while("hung");
	if (number("stopped")) return DCGM_ST_CONNECTION_NOT_VALID;
	memset(field_groups, 0, sizeof field_groups);
	memset(watches, 0, sizeof watches);
	group_count = 0, restarts = number("restarts"), *handle = connected = 1;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmConnect_v2(const char *address, dcgmConnectV2Params_t *parameters, dcgmHandle_t *handle) {
	record("connect %s %u", address, parameters->addressIsUnixSocket);
	return parameters->version == dcgmConnectV2Params_version ? begin(handle) : DCGM_ST_VER_MISMATCH;
}

dcgmReturn_t dcgmStartEmbedded(dcgmOperationMode_t mode, dcgmHandle_t *handle) {
	record("embed");
	return begin(handle);
}

dcgmReturn_t dcgmDisconnect(dcgmHandle_t handle) {
	ENTER();
	connected = 0;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmStopEmbedded(dcgmHandle_t handle) { return connected = 0; }

dcgmReturn_t dcgmGetAllSupportedDevices(dcgmHandle_t handle, unsigned ids[DCGM_MAX_NUM_DEVICES], int *count) {
	ENTER();
	*count = 0;
	for (unsigned gpu = 0; gpu < number("gpus"); gpu++)
		if (!number("%u.lost", gpu)) ids[(*count)++] = gpu;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGroupCreate(dcgmHandle_t handle, dcgmGroupType_t type, const char *name, dcgmGpuGrp_t *group) {
	ENTER();
	if (group_count == MAX_GROUPS) return DCGM_ST_MAX_LIMIT;
	groups[*group = group_count++].count = 0;
	return DCGM_ST_OK;
}

static unsigned gpu_of(dcgmGroupEntityPair_t entity) {
	return entity.entityGroupId == DCGM_FE_LINK ? (dcgm_link_t){.raw = entity.entityId}.parsed.gpuId : entity.entityId;
}

dcgmReturn_t dcgmGroupAddEntity(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgm_field_entity_group_t kind, dcgm_field_eid_t id) {
	ENTER();
	if (kind == DCGM_FE_LINK && (dcgm_link_t){.raw = id}.parsed.type != DCGM_FE_GPU) return DCGM_ST_BADPARAM;
	groups[group].members[groups[group].count++] = (dcgmGroupEntityPair_t){kind, id};
	return DCGM_ST_OK;
}

static int release_of(unsigned short id) {
	if (id >= DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_PER_LINK_TOTAL || id == DCGM_FI_PROF_PCIE_TX_BYTES_TOTAL) return 46;
	return id == DCGM_FI_DEV_NVLINK_GET_STATE ? 45 : id == DCGM_FI_DEV_NVLINK_EFFECTIVE_ERROR_TOTAL ? 42 : 40;
}

dcgmReturn_t dcgmFieldGroupCreate(dcgmHandle_t handle, int count, const unsigned short *ids, const char *name, dcgmFieldGrp_t *group) {
	ENTER();
	for (int i = 0; i < count; i++)
		if (release_of(ids[i]) > number("release")) return DCGM_ST_BADPARAM;
	int unused = -1;
	for (int i = 0; i < DCGM_MAX_NUM_FIELD_GROUPS; i++) {
		if (!field_groups[i].count) unused = i;
		else if (!strcmp(field_groups[i].name, name)) return DCGM_ST_DUPLICATE_KEY;
	}
	if (unused < 0) return DCGM_ST_MAX_LIMIT;
	struct field_group *new = &field_groups[*group = unused];
	memcpy(new->ids, ids, (new->count = count) * sizeof *ids);
	copy_line(new->name, sizeof new->name, name);
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmFieldGroupDestroy(dcgmHandle_t handle, dcgmFieldGrp_t group) {
	ENTER();
	return field_groups[group].count = 0;
}

dcgmReturn_t dcgmWatchFields(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgmFieldGrp_t fields, long long every, double age, int samples) {
	ENTER();
	for (int f = 0; f < field_groups[fields].count; f++) {
		unsigned short id = field_groups[fields].ids[f];
		if (id > 1000 && id < 1100 && number("no_profiling")) return DCGM_ST_MODULE_NOT_LOADED;
		record("watch %u %lld", id, every);
		for (int m = 0; m < groups[group].count; m++) watches[gpu_of(groups[group].members[m])][id] = (struct watch){now(), every};
	}
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmUpdateAllFields(dcgmHandle_t handle, int wait) {
	ENTER();
	return DCGM_ST_OK;
}

static void latest(dcgmGroupEntityPair_t entity, unsigned short id, dcgmFieldValue_v2 *v) {
	unsigned gpu = gpu_of(entity);
	struct watch watch = watches[gpu][id];
	*v = (dcgmFieldValue_v2){dcgmFieldValue_version2, entity.entityGroupId, entity.entityId, id, DCGM_FT_STRING};
	if (!watch.since) {
		v->status = DCGM_ST_NOT_WATCHED;
		return;
	}
	v->ts = number("%u.hung", gpu) ? now() - 3600000000LL : now() - (now() - watch.since) % watch.every;
	switch (id) {
	case DCGM_FI_DEV_GPU_UUID: sprintf(v->value.str, "GPU-%u", gpu); return;
	case DCGM_FI_DEV_GPU_NAME: strcpy(v->value.str, number("%u.unnamed", gpu) ? DCGM_STR_NOT_SUPPORTED : "NVIDIA GPU"); return;
	case DCGM_FI_DEV_PCI_BUS_ID: sprintf(v->value.str, "00000000:%02X:00.0", 0x18 + gpu); return;
	}
	const char *text = find("%u.field.%u", gpu, id), *status = find("%u.status.%u", gpu, id);
	if (id == DCGM_FI_DEV_NVLINK_GET_STATE && entity.entityGroupId == DCGM_FE_LINK && !number("%u.no_state_field", gpu))
		text = find("%u.links.%u", gpu, (dcgm_link_t){.raw = entity.entityId}.parsed.index);
	v->fieldType = DCGM_FT_INT64, v->status = status ? atoi(status) : DCGM_ST_OK;
	v->value.i64 = text ? atoll(text) : DCGM_INT64_NOT_SUPPORTED;
	if (text && v->ts == watch.since && (id == DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL || id == DCGM_FI_DEV_NVLINK_RX_THROUGHPUT_TOTAL)) v->value.i64 = 0;
}

dcgmReturn_t dcgmEntitiesGetLatestValues(dcgmHandle_t handle, dcgmGroupEntityPair_t entities[], unsigned entity_count,
                                         unsigned short ids[], unsigned id_count, unsigned flags, dcgmFieldValue_v2 values[]) {
	ENTER();
	for (unsigned e = 0; e < entity_count; e++)
		for (unsigned f = 0; f < id_count; f++) latest(entities[e], ids[f], values++);
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGetValuesSince_v2(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgmFieldGrp_t fields, long long since, long long *next,
                                   dcgmFieldValueEntityEnumeration_f give, void *context) {
	long long end = now();
	ENTER();
	unsigned short id = field_groups[fields].ids[0];
	*next = since;
	for (int m = 0; m < groups[group].count; m++) {
		unsigned gpu = groups[group].members[m].entityId, whose;
		dcgmFieldValue_v1 v = {dcgmFieldValue_version1, id, id == COMPUTE_PIDS ? DCGM_FT_BINARY : DCGM_FT_INT64};
		if (!watches[gpu][id].since) return DCGM_ST_NOT_WATCHED;
		for (int i = 0; id == DCGM_FI_DEV_XID_ERROR && i < number("xids"); i++) {
			sscanf(find("xid.%d", i), "%u %ld %ld", &whose, &v.value.i64, &v.ts);
			if (whose != gpu || v.ts < since) continue;
			give(DCGM_FE_GPU, gpu, &v, 1, context);
			// The test's clock may be a moment ahead of its file, so only what was given is passed.
			if (v.ts >= *next) *next = v.ts + 1;
		}
		for (int ago = 1; id == COMPUTE_PIDS && ago >= 0; ago--) {
			const char *pid;
			for (int i = 0; (pid = find("%u.%s.%d", gpu, ago ? "ended" : "pids", i)); i++) {
				dcgmRunningProcess_t process = {dcgmRunningProcess_version, atoi(pid), 1 << 30};
				memcpy(v.value.blob, &process, sizeof process);
				if ((v.ts = end - ago * watches[gpu][id].every + i) >= since) give(DCGM_FE_GPU, gpu, &v, 1, context);
			}
		}
	}
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGetNvLinkLinkStatus(dcgmHandle_t handle, dcgmNvLinkStatus_v5 *status) {
	ENTER();
	if (number("release") < 46 || status->version != dcgmNvLinkStatus_version5) return DCGM_ST_VER_MISMATCH;
	hang_while("driver_hung");
	status->numGpus = number("gpus");
	for (unsigned gpu = 0; gpu < status->numGpus; gpu++) {
		status->gpus[gpu].entityId = gpu;
		const char *state;
		for (int link = 0; (state = find("%u.links.%d", gpu, link)); link++)
			status->gpus[gpu].linkState[link] = atoi(state) ? DcgmNvLinkLinkStateUp : DcgmNvLinkLinkStateDown;
	}
	// A switch's ids are not GPUs'.
	status->numNvSwitches = 1, status->nvSwitches[0].linkState[30] = DcgmNvLinkLinkStateDown;
	return DCGM_ST_OK;
}
