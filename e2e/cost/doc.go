// Package cost measures the kvscope binary on a node of stand-in engines: beside
// Prometheus and node_exporter, as the node grows, and as a fleet. Run make cost.
package cost
