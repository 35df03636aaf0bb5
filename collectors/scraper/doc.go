// Package scraper reads the metrics page of a vLLM server, as vLLM 0.11 and later,
// Ray Serve and Dynamo write it. It serves only the kvscope binary.
package scraper
