//go:build cgo

package nvml

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/internal/model"
)

// stale reports whether a result says that NVML must be started again.
func stale(result nvml.Return) bool {
	return result == nvml.ERROR_UNINITIALIZED || result == nvml.ERROR_DRIVER_NOT_LOADED
}

// fatal reports whether a result is about the whole GPU, and not about what was asked.
func fatal(result nvml.Return) bool {
	return stale(result) || result == nvml.ERROR_GPU_IS_LOST || result == nvml.ERROR_RESET_REQUIRED
}

func failureOf(result nvml.Return) *model.Failure {
	switch result {
	case nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_LIBRARY_NOT_FOUND:
		return model.Failf(model.ReasonNoDriver, "NVML: %v", result)
	case nvml.ERROR_NO_PERMISSION:
		return model.Failf(model.ReasonDenied, "NVML: %v: kvscope needs access to /dev/nvidia*", result)
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return model.Failf(model.ReasonUnsupported, "NVML: %v: restart kvscope with the running driver's library", result)
	case nvml.ERROR_TIMEOUT:
		return model.Failf(model.ReasonTimeout, "NVML: %v", result)
	default:
		return model.Failf(model.ReasonUnreachable, "NVML: %v", result)
	}
}
