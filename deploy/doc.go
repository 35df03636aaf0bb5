// Package deploy has only tests: of the Helm chart, the plain manifest and the systemd unit.
package deploy
