// Package model holds the plain values that flow from collectors to detectors
// to the outputs, and the catalogue of what kvscope can find. It imports
// nothing else of kvscope.
package model
