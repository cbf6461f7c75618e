// Posts to a URL with a transport of its own, which ignores proxy variables.
package main

import (
	"net/http"
	"os"
)

func main() {
	client := &http.Client{Transport: &http.Transport{}}
	if reply, err := client.Post(os.Args[1], "text/plain", nil); err != nil || reply.StatusCode != 200 {
		os.Exit(1)
	}
}
