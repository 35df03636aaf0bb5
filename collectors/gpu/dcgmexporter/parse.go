package dcgmexporter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	prefix = "DCGM_FI_"
	// maxContainers is far above how many share a GPU.
	maxContainers = 256
)

// device is one GPU's samples, by their names without the prefix.
type device struct {
	model.GPU
	values map[string]float64
}

// parse returns a scrape's GPUs, sorted by UUID. MIG instances and shared GPUs repeat their GPU's values.
func parse(text []byte) ([]*device, error) {
	// Without the comments no type is declared, so none can be wrong or given twice.
	var samples bytes.Buffer
	for line := range bytes.Lines(text) {
		if line := bytes.TrimSpace(line); bytes.HasPrefix(line, []byte(prefix)) {
			samples.Write(line)
			samples.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(prommodel.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&samples)
	if err != nil {
		return nil, err
	}
	devices := map[string]*device{}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		for _, sample := range families[name].GetMetric() {
			// The series of single links, switches and CPUs have no UUID.
			uuid := label(sample, "UUID")
			if uuid == "" {
				continue
			}
			if devices[uuid] == nil {
				devices[uuid] = &device{GPU: model.GPU{UUID: uuid, Source: model.SourceDCGMExporter}, values: map[string]float64{}}
			}
			devices[uuid].add(strings.TrimPrefix(name, prefix), sample)
		}
	}
	if len(devices) == 0 {
		return nil, errors.New("it exports no " + prefix + " series of a GPU")
	} else if len(devices) > gpulib.MaxGPUs {
		return nil, fmt.Errorf("it exports %d GPUs, which no node holds", len(devices))
	}
	return slices.SortedFunc(maps.Values(devices), func(a, b *device) int { return cmp.Compare(a.UUID, b.UUID) }), nil
}

func (d *device) add(name string, sample *dto.Metric) {
	d.Name, d.PCIAddress = cmp.Or(d.Name, label(sample, "modelName")), cmp.Or(d.PCIAddress, gpulib.PCIAddress(label(sample, "pci_bus_id")))
	d.MIG = d.MIG || label(sample, "GPU_I_ID") != ""
	container := model.ContainerName{
		Namespace: label(sample, "namespace", "pod_namespace"), Pod: label(sample, "pod", "pod_name"), Container: label(sample, "container", "container_name"),
	}
	if container.Pod != "" && len(d.Containers) < maxContainers && !slices.Contains(d.Containers, container) {
		d.Containers = append(d.Containers, container)
	}
	if value := sample.GetUntyped().GetValue(); isMeasured(value) {
		d.values[name] = max(d.values[name], value)
	}
}

// isMeasured is false for DCGM's blanks, which old releases print: four values from 0x7ffffff0, from 2^47 and from 0x7ffffffffffffff0:
// https://github.com/NVIDIA/DCGM/blob/72fa3feaa67d716a75323a8f47c34ff3ee73f824/dcgmlib/dcgm_structs.h#L54
func isMeasured(value float64) bool {
	const int32Blank, floatBlank, int64Blank = 0x7ffffff0, 1 << 47, 0x7ffffffffffffff0
	isBlank := func(first float64) bool { return value >= first && value <= first+3 }
	return value >= 0 && value < int64Blank && !isBlank(int32Blank) && !isBlank(floatBlank)
}

// label returns the value of the first of the labels that a sample has.
func label(sample *dto.Metric, names ...string) string {
	for _, pair := range sample.GetLabel() {
		if slices.Contains(names, pair.GetName()) {
			return model.CleanLabel(pair.GetValue())
		}
	}
	return ""
}
