module oakum.io/oakum

go 1.26
