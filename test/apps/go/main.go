// Greeter is an ordinary Go server, which "stoke deploy" builds for the exec runtime.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
)

func main() {
	http.HandleFunc("GET /hello/{name}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "hello, %s", r.PathValue("name"))
	})
	http.Handle("GET /", http.FileServer(http.Dir("static")))
	log.Fatal(http.ListenAndServe(":"+os.Getenv("PORT"), nil))
}
