# Writes expected.csv from landmarks.tps and specimens.csv: Rscript expected.R, in this directory.
# The specimens are 12 landmarks of 18 simulated people in random poses.
library(vegan)

table <- read.csv("specimens.csv")
values <- scan(text = grep("=", readLines("landmarks.tps"), value = TRUE, invert = TRUE), quiet = TRUE)
specimen_indices <- rep(seq_len(nrow(table)), each = length(values) / nrow(table))
shapes <- lapply(split(values, specimen_indices), function(coordinates) {
  scale(matrix(coordinates, ncol = 3, byrow = TRUE), scale = FALSE)
})
sizes <- sapply(shapes, function(shape) sqrt(sum(shape^2)))

align_shapes <- function(shapes) {
  for (iteration in 1:50) {
    target <- if (iteration == 1) shapes[[1]] else Reduce(`+`, shapes) / length(shapes)
    shapes <- lapply(shapes, function(shape) procrustes(target, shape, scale = FALSE)$Yrot)
  }
  t(sapply(shapes, as.vector))
}

expected <- list(centroid_sizes = sizes)
for (mode in c("kept", "removed")) {
  divisors <- if (mode == "kept") mean(sizes) else sizes
  coordinates <- align_shapes(Map(`/`, shapes, divisors))
  run_test <- function(formula, term) {
    result <- adonis2(formula, table, permutations = 9, method = "euclidean", by = "margin")
    unlist(result[term, c("R2", "F")])
  }
  eigenvalues <- eigenvals(rda(coordinates))
  results <- list(
    group = run_test(coordinates ~ group, "group"),
    group_adjusted = run_test(coordinates ~ age + sex + group, "group"),
    age_adjusted = run_test(coordinates ~ age + group, "age"),
    visit_paired = run_test(coordinates ~ person + age + visit, "visit"),
    distances = sqrt(rowSums(scale(coordinates, scale = FALSE)^2)),
    group_distances = dist(rowsum(coordinates, table$group) / as.vector(table(table$group))),
    variance_fractions = (eigenvalues / sum(eigenvalues))[1:5]
  )
  expected[paste(mode, names(results), sep = "_")] <- results
}
rows <- sapply(expected, function(values) paste(sprintf("%.12g", values), collapse = ","))
writeLines(paste(names(rows), rows, sep = ","), "expected.csv")
