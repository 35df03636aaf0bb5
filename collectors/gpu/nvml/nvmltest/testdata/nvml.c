// A stand-in for libnvidia-ml.so.1. nvmltest.go says what the keys of its state mean.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include "nvml.h"
#include "standin.h"

enum { AMPERE = 3, HOPPER, BLACKWELL, MAX_GPUS = 16, MAX_INSTANCES = 7 };

// A handle points at one of these. Instance 0 is the GPU itself.
static struct handle { int gpu, instance, registered; } handles[MAX_GPUS][1 + MAX_INSTANCES];
static int initialised;
static unsigned long long next_xid;

static nvmlReturn_t enter(int gpu) {
	char key[32];
	snprintf(key, sizeof key, "%d.hung", gpu);
	hang_while(key);
	if (!initialised) return NVML_ERROR_UNINITIALIZED;
	if (number("no_driver")) return NVML_ERROR_DRIVER_NOT_LOADED;
	if (number("%d.denied", gpu)) return NVML_ERROR_NO_PERMISSION;
	return number("%d.lost", gpu) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

#define CHECK(call) do { nvmlReturn_t result = (call); if (result) return result; } while (0)
#define HANDLE(device) (*(struct handle **)&(device))
#define ENTER(device) int gpu = HANDLE(device)->gpu; CHECK(enter(gpu))

const char *nvmlErrorString(nvmlReturn_t result) {
	switch (result) {
	case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
	default: return "Some Error";
	}
}

nvmlReturn_t nvmlInit_v2(void) {
	hang_while("hung_init");
	record("init");
	if (number("no_driver")) return NVML_ERROR_DRIVER_NOT_LOADED;
	initialised++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
	record("shutdown");
	initialised--;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	CHECK(enter(-1));
	*count = number("gpus");
	return NVML_SUCCESS;
}

static nvmlReturn_t give_handle(nvmlDevice_t *device, int gpu, int instance) {
	struct handle *handle = HANDLE(*device) = &handles[gpu][instance];
	handle->gpu = gpu, handle->instance = instance;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	CHECK(enter(index));
	return index < number("gpus") ? give_handle(device, index, 0) : NVML_ERROR_INVALID_ARGUMENT;
}

#define TEXT(function, key) \
	nvmlReturn_t function(nvmlDevice_t device, char *text, unsigned size) { \
		ENTER(device); copy_line(text, size, find("%d." key, gpu)); return NVML_SUCCESS; }
TEXT(nvmlDeviceGetUUID, "uuid")
TEXT(nvmlDeviceGetName, "name")

#define NUMBER(function, expression) \
	nvmlReturn_t function(nvmlDevice_t device, unsigned *value) { ENTER(device); *value = expression; return NVML_SUCCESS; }
NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, number("%d.pcie_generation", gpu))
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, number("%d.pcie_width", gpu))
NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, 5)
NUMBER(nvmlDeviceGetMaxPcieLinkWidth, 16)
NUMBER(nvmlDeviceGetPcieReplayCounter, number("%d.pcie_replays", gpu))
NUMBER(nvmlDeviceGetMaxMigDeviceCount, MAX_INSTANCES)

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
	ENTER(device);
	*pci = (nvmlPciInfo_t){.bus = number("%d.bus", gpu)};
	snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t direction, unsigned *value) {
	ENTER(device);
	*value = number("%d.pcie_rate", gpu) * (direction == NVML_PCIE_UTIL_RX_BYTES ? 2 : 1);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
	ENTER(device);
	*current = number("%d.mig", gpu) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
	*pending = !*current;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
	ENTER(device);
	return index < number("%d.pids", gpu) ? give_handle(instance, gpu, 1 + index) : NVML_ERROR_NOT_FOUND;
}

// Each version of a process's record has a size of its own, and begins with the PID.
static nvmlReturn_t processes(nvmlDevice_t device, const char *list, unsigned *count, void *records, size_t size) {
	ENTER(device);
	unsigned room = *count, first = 0, instance = HANDLE(device)->instance;
	*count = number("%d.%s", gpu, list);
	if (number("%d.mig", gpu) && !instance) return NVML_ERROR_NO_PERMISSION;
	if (instance && *count) first = instance - 1, *count = 1;
	if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < *count; i++) *(unsigned *)((char *)records + i * size) = number("%d.%s.%u", gpu, list, first + i);
	return NVML_SUCCESS;
}

#define PROCESSES(function, type, list) \
	nvmlReturn_t function(nvmlDevice_t device, unsigned *count, type *records) { return processes(device, list, count, records, sizeof *records); }
PROCESSES(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t, "pids")
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t, "pids")
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v3, nvmlProcessInfo_t, "clients")

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
	ENTER(device);
	if (link >= number("%d.links", gpu)) return NVML_ERROR_NOT_SUPPORTED;
	*active = number("%d.%u.state", gpu, link) == NVML_NVLINK_STATE_ACTIVE ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
	return NVML_SUCCESS;
}

static unsigned long long all_links(int gpu, const char *key) {
	unsigned long long sum = 0;
	for (int link = number("%d.links", gpu); link--;) sum += number("%d.%d.%s", gpu, link, key);
	return sum;
}

static nvmlReturn_t wide(nvmlFieldValue_t *field, unsigned long long value) {
	field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, field->value.ullVal = value;
	return NVML_SUCCESS;
}

// The rest of the union is left dirty, as nothing promises that it is not.
static nvmlReturn_t narrow(nvmlFieldValue_t *field, unsigned value) {
	field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT, field->value.ullVal = 0x5555555555555555, field->value.uiVal = value;
	return NVML_SUCCESS;
}

static nvmlReturn_t read_field(int gpu, nvmlFieldValue_t *f) {
	int generation = number("%d.generation", gpu);
	unsigned speed = generation == AMPERE ? 25000 : generation == HOPPER ? 26562 : 53125;
	unsigned long long pcie_mask = number("%d.pcie_wide", gpu) ? -1ULL : -1U;
#define LINK(key) number("%d.%u." key, gpu, f->scopeId)
	if (number("%d.blank", gpu)) return wide(f, NVML_VALUE_NOT_AVAILABLE);
	if (generation == AMPERE && f->fieldId >= NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY) return NVML_ERROR_INVALID_ARGUMENT;
	switch (f->fieldId) {
	case NVML_FI_DEV_NVLINK_LINK_COUNT: return narrow(f, number("%d.links", gpu));
	case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: return generation == AMPERE ? narrow(f, speed) : NVML_ERROR_NOT_SUPPORTED;
	case NVML_FI_DEV_PCIE_COUNT_TX_BYTES: return wide(f, number("%d.pcie_tx", gpu) & pcie_mask);
	case NVML_FI_DEV_PCIE_COUNT_RX_BYTES: return wide(f, number("%d.pcie_rx", gpu) & pcie_mask);
	}
	if (f->scopeId >= number("%d.links", gpu)) return NVML_ERROR_INVALID_ARGUMENT;
	switch (f->fieldId) {
	case NVML_FI_DEV_NVLINK_GET_STATE: return narrow(f, LINK("state"));
	case NVML_FI_DEV_NVLINK_GET_SPEED: return narrow(f, speed);
	}
	if (generation < BLACKWELL) switch (f->fieldId) {
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: return wide(f, LINK("tx") / 1024);
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: return wide(f, LINK("rx") / 1024);
	case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: return wide(f, LINK("crc"));
	case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: return wide(f, LINK("replays"));
	case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: return wide(f, LINK("recoveries"));
	case NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL: return wide(f, all_links(gpu, "crc") / 2);
	case NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL: return wide(f, (all_links(gpu, "crc") + 1) / 2);
	case NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL: return wide(f, all_links(gpu, "replays"));
	case NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL: return wide(f, all_links(gpu, "recoveries"));
	} else switch (f->fieldId) {
	case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES: return wide(f, LINK("tx"));
	case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES: return wide(f, LINK("rx"));
	case NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS: return wide(f, LINK("crc"));
	case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: return wide(f, LINK("recoveries"));
	case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS: return wide(f, LINK("failed"));
	case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: return wide(f, LINK("symbols"));
	case NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: return wide(f, LINK("packets"));
	case NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS: return wide(f, LINK("discards"));
	}
	if (!f->scopeId) record("refuse %u", f->fieldId);
	return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
	ENTER(device);
	for (int i = 0; i < count; i++) {
		wide(&fields[i], 12345); // what an entry that failed holds is not defined
		fields[i].nvmlReturn = read_field(gpu, &fields[i]);
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
	CHECK(enter(-1));
	next_xid = number("xids");
	*(void **)set = &next_xid;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
	for (int gpu = 0; gpu < MAX_GPUS; gpu++) handles[gpu][0].registered = 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
	ENTER(device);
	HANDLE(device)->registered = (types & nvmlEventTypeXidCriticalError) != 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds) {
	CHECK(enter(-1));
	while (next_xid < number("xids")) {
		int gpu = number("xid.%llu.gpu", next_xid);
		*event = (nvmlEventData_t){.eventType = nvmlEventTypeXidCriticalError, .eventData = number("xid.%llu.code", next_xid++)};
		if (handles[gpu][0].registered) return give_handle(&event->device, gpu, 0);
	}
	return NVML_ERROR_TIMEOUT;
}
