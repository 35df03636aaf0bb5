package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/verify"
)

func verifyCommand(cmd *kingpin.CmdClause) command {
	var o verify.Options
	cmd.Flag("endpoint", "The router, as clients reach it.").Required().PlaceHolder("URL").StringVar(&o.Endpoint)
	cmd.Flag("decode", "A decode engine's own HTTP port. Repeat it for every replica.").Required().PlaceHolder("URL").StringsVar(&o.Decode)
	cmd.Flag("prefill", "A prefill engine's own HTTP port, to name the broken hop and compare outputs. Repeatable.").PlaceHolder("URL").StringsVar(&o.Prefill)
	keyFile := cmd.Flag("api-key-file", "File with the API key. Without it, the key is $"+verify.KeyVariable+".").PlaceHolder("FILE").String()
	engineKeyFile := cmd.Flag("engine-api-key-file", "File with the engines' key, if it is not the endpoint's.").PlaceHolder("FILE").String()
	cmd.Flag("model", "The model's name at the endpoint. By default, the one that decode serves.").StringVar(&o.Model)
	api := cmd.Flag("api", "Check only this API: completions or chat.").Enum(string(verify.Completions), string(verify.Chat))
	cmd.Flag("prompt-tokens", "Length of the prompts. By default 1100, or what fits the model.").PlaceHolder("N").IntVar(&o.PromptTokens)
	cmd.Flag("timeout", "Longest wait for one answer.").Default("60s").DurationVar(&o.Timeout)
	cmd.Flag("settle", "Longest wait for the metrics to show a request.").Default("15s").DurationVar(&o.Settle)
	cmd.Flag("tls.ca-file", "CA certificates for https addresses.").PlaceHolder("FILE").StringVar(&o.TLS.CAFile)
	cmd.Flag("tls.cert-file", "Client certificate.").PlaceHolder("FILE").StringVar(&o.TLS.CertFile)
	cmd.Flag("tls.key-file", "The client certificate's key.").PlaceHolder("FILE").StringVar(&o.TLS.KeyFile)
	cmd.Flag("tls.insecure-skip-verify", "Accept any certificate.").BoolVar(&o.TLS.InsecureSkipVerify)
	asJSON := cmd.Flag("json", "Print the findings and the verdict as JSON.").Bool()

	return func(ctx context.Context, c console) (err error) {
		if err := userfile.CopyPipes(ctx, keyFile, engineKeyFile, &o.TLS.CAFile, &o.TLS.CertFile, &o.TLS.KeyFile); err != nil {
			return err
		}
		o.Key, err = verify.ReadKey(*keyFile, os.Getenv(verify.KeyVariable))
		if err != nil {
			return fmt.Errorf("--api-key-file or %s: %w", verify.KeyVariable, err)
		}
		o.EngineKey, err = verify.ReadKey(*engineKeyFile, "")
		if err != nil {
			return fmt.Errorf("--engine-api-key-file: %w", err)
		}
		o.API, o.Progress = verify.API(*api), c.err
		o.Node, _ = os.Hostname() // without it, engines are named as given
		result, err := verify.Run(ctx, o)
		if err != nil {
			return err
		}
		if !*asJSON {
			result.Print(c.out)
		} else if err := result.JSON(c.out); err != nil {
			return err
		}
		switch result.Verdict() {
		case verify.Failed:
			return errFindings
		case verify.Inconclusive:
			return errors.New("inconclusive: neither a working transfer nor a fault was proved")
		default:
			return nil
		}
	}
}
