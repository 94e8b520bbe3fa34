# Writes the series, matrix and names of regional_files.py with R. Run it in this folder.

series <- outer(0:5, 0:2, function(t, r) (3 * t * t + 5 * r + t * r) %% 11 / 4 - 1)
series[1, ] <- NA
tables <- list(series = series, counts = matrix(c(0, 328, 81, 328, 0, 6, 81, 6, 0), 3))
for (name in names(tables)) {
  values <- tables[[name]]
  write.csv(values, sprintf("regional/%s-r-csv.txt", name))
  colnames(values) <- c(2101, 2001, 7)
  write.table(as.data.frame(values), sprintf("regional/%s-r-table.txt", name))
}
regions <- c("Left Insula", "Vermis 9", "Cingulate Gyrus, anterior")
write.csv(regions, "regional/names-r-csv.txt")
write.table(regions, "regional/names-r-table.txt")
