// Solves for the coefficients of a perspective, and computes the weights of a blur.
#include "chosen_steps.hpp"

#include <algorithm>
#include <cmath>

#include "vision/steps/rendering.hpp"

namespace spawnloader {
namespace {

using Equations = std::array<std::array<double, 9>, 8>;  // The factors of eight unknowns, and their sum.

/// By Gauss-Jordan elimination. torchvision rounds the solution to floats.
std::array<double, 8> solve(Equations rows) {
  for (std::size_t column = 0; column < rows.size(); ++column) {
    const auto rest = std::span(rows).subspan(column);
    std::swap(rest.front(),
              *std::ranges::max_element(rest, {}, [&](const auto& row) { return std::abs(row[column]); }));
    const auto pivot = rest.front();
    if (pivot[column] == 0) throw vision::Declined("the corners of a perspective lie on a line");
    for (auto& row : rows) {
      const double factor = &row == &rest.front() ? 0 : row[column] / pivot[column];
      for (std::size_t at = 0; at < row.size(); ++at) row[at] -= factor * pivot[at];
    }
  }
  std::array<double, 8> solution{};
  for (std::size_t at = 0; at < rows.size(); ++at) solution[at] = static_cast<float>(rows[at][8] / rows[at][at]);
  return solution;
}

}  // namespace

vision::Chosen perspective_step(double distortion, const vision::Affine& blank) {
  return {[=](vision::Size size, vision::Generator& generator) {
    // A corner's place on one axis, before and after.
    const auto draw = [&](int length, bool is_far) {
      const int half = length / 2;
      const int bound = static_cast<int>(distortion * half) + 1;
      const int moved = (is_far ? length - bound : 0) + generator.below(bound);
      return std::pair<double, double>(is_far ? length - 1 : 0, moved);
    };
    Equations rows{};
    for (std::size_t corner = 0; corner < 4; ++corner) {  // Clockwise from the top left.
      const auto [from_x, x] = draw(size.width, corner == 1 || corner == 2);
      const auto [from_y, y] = draw(size.height, corner >= 2);
      rows[2 * corner] = {x, y, 1, 0, 0, 0, -from_x * x, -from_x * y, from_x};
      rows[2 * corner + 1] = {0, 0, 0, x, y, 1, -from_y * x, -from_y * y, from_y};
    }
    const std::array<double, 8> solution = solve(rows);
    vision::Warp warp{blank, size, std::array{solution[6], solution[7]}};
    std::copy_n(solution.begin(), 6, warp.affine.matrix.begin());
    return std::vector<vision::Choice>{warp};
  }};
}

vision::Chosen blur_step(int side, vision::Range sigma) {
  return {[=](vision::Size /*size*/, vision::Generator& generator) {
    const float drawn = vision::TorchMath().uniform(sigma, generator.unit());
    std::vector<float> line;
    double sum = 0;
    for (int place = -side / 2; place <= side / 2; ++place) {
      const float distance = static_cast<float>(place) / drawn;
      sum += line.emplace_back(std::exp(-0.5F * (distance * distance)));
    }
    for (float& weight : line) weight /= static_cast<float>(sum);
    vision::Blur blur{{side, side}, {}};
    for (const float down : line) {
      for (const float across : line) blur.weights.push_back(down * across);
    }
    return std::vector<vision::Choice>{std::move(blur)};
  }};
}

}  // namespace spawnloader
