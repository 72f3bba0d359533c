#pragma once

#include <string>

namespace lockstep {

class Pass;
struct Wave;

// Mathematics, written once for every device and precision: a layer only emits ops.
class Layer {
 public:
  virtual ~Layer() = default;

  // "conv 3x3 /2"; empty for a layer that is nothing but its epilogue.
  virtual std::string describe() const = 0;
  virtual void forward(Wave& wave) const = 0;
  virtual void backward(Wave& wave) const = 0;

  // Whether it carries out its node's Epilogue.
  virtual bool takes_epilogue() const { return false; }
  // Whether it copes with an input that has extra channels of zeros.
  virtual bool takes_padded_input() const { return false; }
};

// A layer that treats each micro-batch on its own, as all but batch norm do.
class LocalLayer : public Layer {
 public:
  void forward(Wave& wave) const final;
  void backward(Wave& wave) const final;

 private:
  virtual void forward(Pass& pass) const = 0;
  virtual void backward(Pass& pass) const = 0;
};

}  // namespace lockstep
