// Package proc reads /proc and sysfs. Much of what it reads belongs to an engine, so every read is bounded.
package proc
