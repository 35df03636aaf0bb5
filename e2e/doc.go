// Package e2e tests the built binary under real Prometheus and Alertmanager.
package e2e
