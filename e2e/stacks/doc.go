// Package stacks tests what kvscope makes of pods in the shapes of the serving stacks, with real engines' pages as their traffic.
package stacks
